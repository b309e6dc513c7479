"""Whether a turn whose run was lost may simply run again."""

from __future__ import annotations

from collections.abc import Sequence

from gateway.hub.output.activity import tool_line
from gateway.hub.runs.grants import grants_for
from gateway.model.connections import HostGrant, is_connection
from gateway.model.own_tools import is_our_push
from gateway.model.runner import INSIDE_THE_SANDBOX, ToolRecord
from gateway.model.turn import OriginKind, Turn
from gateway.settings import Settings
from gateway.store.sql import Sql

_MOST_CRASHES = 2


def is_sealed_fix(
    db: Sql, settings: Settings, turn: Turn, tool_calls: Sequence[ToolRecord]
) -> bool:
    """Whether it is an automatic fix whose sandbox, if closed, had no way out."""
    if turn.origin.kind is not OriginKind.PULL_REQUEST:
        return False
    if settings.has_workers:  # only the worker knows what its sandboxes reach
        return False
    listed = settings.in_repository(settings.policy_of(turn).repository).network_allow
    grants = grants_for(db, settings, turn)
    has_way_out = (
        listed
        or settings.sandbox_write
        or grants.of_workspace
        or any(HostGrant.parse(grant) for grant in grants.of_conversation)
        or any(is_connection(each.call) and each.verdict == "allowed" for each in tool_calls)
    )
    return not has_way_out


def why_ask_first(tool_calls: Sequence[ToolRecord], crashes: int, *, is_sealed: bool) -> str:
    """Empty if running it again is safe. `tool_calls` are the lost run's."""
    # The next run learns from the remote whether a push of ours has happened.
    acting = [each for each in tool_calls if each.may_be_acting and not is_our_push(each.call)]
    if is_sealed:  # these changed only its own files, and its agent is told of them
        acting = [each for each in acting if each.by != INSIDE_THE_SANDBOX]
    if acting:
        listed = "".join(f"\n- {tool_line(each.call)}" for each in acting)
        return f"What was under way may or may not have taken effect:\n{listed}"
    if crashes >= _MOST_CRASHES:  # the turn itself may be what causes them
        return "That has now happened twice, so it waits for `Continue`."
    return ""


def only_waited_to_push(tool_calls: Sequence[ToolRecord]) -> bool:
    """Whether it only waited on the card for a push. Such a run cannot have caused the crash."""
    return any(is_our_push(record.call) and record.verdict == "waiting" for record in tool_calls)
