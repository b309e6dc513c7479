"""Fixes that wait behind other turns, while the reason for them may go away."""

from __future__ import annotations

from gateway.forge.interface import PullRequest
from gateway.hub.following import fixing, heads
from gateway.hub.following.visit import Visit
from gateway.hub.turns.closing import TurnCloser
from gateway.model.chat import Reply
from gateway.model.turn import Turn, TurnResult, TurnState
from gateway.store import fixes, pull_requests
from gateway.store.blockers import Kind
from gateway.store.pull_requests import Follow
from gateway.store.sql import Sql


def fixes_of(db: Sql, follow: Follow) -> list[Turn]:
    pushing = heads.pushing_turns(db, pull_requests.publishing_turn(db, follow))
    return [
        turn for turn in pushing if fixes.is_for(follow, turn) and turn.state is TurnState.WAITING
    ]


async def drop_for_ending(closer: TurnCloser, turns: list[Turn], ended: PullRequest) -> None:
    for turn in turns:
        await _drop(closer, turn, f"the pull request was {ended.state}")


async def drop_what_is_outdated(closer: TurnCloser, visit: Visit, all_passed: bool) -> None:
    """Take outdated tickets from automatic fixes that have not started, and end any left empty."""
    db = visit.context.db
    follow, head = visit.follow, visit.pull.head
    if head != follow.pushed_commit:
        outdated, why = {Kind.CHECK_FAILED, Kind.CONFLICT}, "someone else has pushed"
    elif all_passed:
        outdated, why = {Kind.CHECK_FAILED}, "all checks have passed"
    else:
        return
    for turn in await db.read(_unstarted, follow, head):
        kept = [ticket for ticket in turn.tickets if ticket.kind not in outdated]
        if not kept:
            await _drop(closer, turn, why)
        elif len(kept) < len(turn.tickets):
            await db.write(fixes.set_tickets, turn, fixing.numbered(kept))


def _unstarted(db: Sql, follow: Follow, head: str) -> list[Turn]:
    if not heads.is_settled(db, follow, head):
        return []
    return [turn for turn in fixes_of(db, follow) if fixing.is_unasked_and_unstarted(turn)]


async def _drop(closer: TurnCloser, turn: Turn, why: str) -> None:
    await closer.close(turn, TurnResult.STOPPED, Reply(f"That fix is no longer needed: {why}."))
