"""From blockers to the turn that fixes them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gateway.hub.policy.limits import NO_WRITING, access_for
from gateway.model.runner import RepairTicket
from gateway.model.turn import Intent, NewTurn, Origin, OriginKind, Turn, TurnKind
from gateway.settings import Settings
from gateway.store import blockers, conversations, fixes
from gateway.store.blockers import Blocker
from gateway.store.pull_requests import Follow
from gateway.store.sql import Sql


def why_nobody_can(db: Sql, settings: Settings, follow: Follow, publishing: Turn) -> str:
    """Empty if the conversation could fix this pull request now."""
    if conversations.get(db, publishing.conversation).pull_request != follow.link:
        return "That is out of date: this conversation has gone on to other work."
    access = access_for(db, publishing, settings.policy_of(publishing))
    if access in NO_WRITING:
        return f"Access here is {access}, and a fix changes files. `!access` can widen it."
    return ""


def is_unasked_and_unstarted(turn: Turn) -> bool:
    """The tickets of such a fix may still change."""
    return turn.origin.kind is OriginKind.PULL_REQUEST and not turn.started_at


def take(
    db: Sql, taken: Sequence[Blocker], by: Origin, earlier: Iterable[RepairTicket] = ()
) -> tuple[RepairTicket, ...]:
    """Reserve these blockers for one turn, and return `earlier` with their tickets, numbered."""
    tickets = list(earlier)
    for blocker in taken:
        blockers.take(db, blocker, by)
        tickets += blocker.tickets
    return numbered(tickets)


def numbered(tickets: Iterable[RepairTicket]) -> tuple[RepairTicket, ...]:
    return tuple(
        replace(ticket, issue_id=f"PR-{number}") for number, ticket in enumerate(tickets, start=1)
    )


def turn_for(
    db: Sql, follow: Follow, publishing: Turn, taken: Sequence[Blocker], presser: str = ""
) -> NewTurn:
    """With no `presser`, it runs as the person who published."""
    kind = OriginKind.BUTTON if presser else OriginKind.PULL_REQUEST
    origin = Origin(kind, fixes.new_origin_key(follow))
    text = f"Fix what was reported on pull request #{follow.link.number}."
    return NewTurn(
        origin=origin,
        requester=presser or publishing.requester,
        requested_at=db.now(),
        place=publishing.place,
        conversation=publishing.conversation,
        repository=publishing.repository,
        intent=Intent(kind=TurnKind.MEND, text=text),
        tickets=take(db, taken, origin),
    )
