"""Which of the things that people have allowed hold for a turn.

Without SELF_APPROVAL, what someone allowed does not cover a turn that they requested or directed.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from gateway.model.turn import Turn
from gateway.settings import Settings
from gateway.store import allowed_hosts, conversations, directors
from gateway.store.sql import Sql


@dataclass(frozen=True)
class Grants:
    of_conversation: tuple[str, ...]
    of_workspace: tuple[str, ...]


def grants_for(db: Sql, settings: Settings, turn: Turn) -> Grants:
    if settings.self_approval:
        return _grants(db, settings, turn, except_those_by=())
    return _grants(db, settings, turn, {turn.requester, *directors.of_turn(db, turn)})


def run_has_lapsed_grants(db: Sql, settings: Settings, turn: Turn) -> bool:
    """Whether its run was given a grant of someone who has since directed it."""
    if settings.self_approval:
        return False
    everyone = {turn.requester, *directors.of_turn(db, turn)}
    at_start = everyone - set(directors.new_in_run(db, turn))
    return _grants(db, settings, turn, at_start) != _grants(db, settings, turn, everyone)


def workspace_of(settings: Settings, turn: Turn) -> str:
    """The name under which its always-allowed hosts are stored."""
    policy = settings.policy_of(turn)
    if policy.workspace:  # so a workspace keeps its hosts when it is given a name
        return str(policy.workspace)
    if policy.repository:
        return f"repository:{policy.repository.name.lower()}"
    # A terminal works in the directory that it was started in, and not in the daemon's.
    return turn.place.parent.key if turn.is_in_terminal else ""


def _grants(db: Sql, settings: Settings, turn: Turn, except_those_by: Collection[str]) -> Grants:
    hosts = allowed_hosts.in_workspace(db, workspace_of(settings, turn))
    always = {str(host.grant) for host in hosts if host.granted_by not in except_those_by}
    of_conversation = conversations.grants(db, turn.conversation, except_those_by)
    return Grants(of_conversation, tuple(sorted(always)))
