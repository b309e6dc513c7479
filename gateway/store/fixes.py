"""The turns that fix a pull request's blockers. Their origins' keys say which pull request."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.model.runner import RepairTicket
from gateway.model.turn import OriginKind, Turn, TurnResult
from gateway.store.pull_requests import Follow
from gateway.store.sql import Sql, new_id, to_json

_FAILURES = (TurnResult.ERROR, TurnResult.REFUSED, TurnResult.OVER_BUDGET)


@dataclass(frozen=True)
class Fix:
    turn_id: int
    started_at: int  # 0 if it has had no run
    has_failed: bool


def new_origin_key(follow: Follow) -> str:
    """A key for the origin of a new fix, whether a person or the hub starts it."""
    return f"{_key_prefix(follow.id)}:{new_id()}"


def is_for(follow: Follow, turn: Turn) -> bool:
    return turn.origin.key.startswith(f"{_key_prefix(follow.id)}:")


def unasked(db: Sql, follow: Follow, publishing: Turn) -> list[Fix]:
    """Those that the hub has started by itself, oldest first."""
    # As a range of keys, which an index serves. The semicolon is the character after the colon.
    rows = db.execute(
        "SELECT id, started_at, result FROM turns WHERE platform = :platform AND channel = :channel"
        " AND message_id > :prefix || ':' AND message_id < :prefix || ';' AND origin = :origin"
        " ORDER BY id",
        {
            "platform": publishing.place.platform,
            "channel": publishing.place.channel,
            "prefix": _key_prefix(follow.id),
            "origin": OriginKind.PULL_REQUEST,
        },
    )
    return [Fix(row["id"], row["started_at"], row["result"] in _FAILURES) for row in rows]


def set_tickets(db: Sql, waiting: Turn, tickets: Sequence[RepairTicket]) -> None:
    db.execute("UPDATE turns SET tickets = ? WHERE id = ?", (to_json(tickets), waiting.id))


def _key_prefix(pull_id: int) -> str:
    return f"pull:{pull_id}"
