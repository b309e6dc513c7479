"""How often pull requests and background commands, together, may wake a conversation."""

from __future__ import annotations

from gateway.model.turn import OriginKind
from gateway.store import wakes
from gateway.store.sql import Sql

MOST_WAKES = 20  # between people's messages
MOST_FAILURES = 3  # in a row, of any source of turns, before it pauses


def are_used_up(db: Sql, conversation: str) -> bool:
    return len(wakes.since_last_person(db, conversation, MOST_WAKES)) == MOST_WAKES


def keep_failing(db: Sql, conversation: str, origin: OriginKind) -> bool:
    """Whether the latest wakes of this kind have all failed, and nobody has written since."""
    since = wakes.since_last_person(db, conversation, MOST_WAKES)
    latest = [wake for wake in since if wake.origin is origin][:MOST_FAILURES]
    return len(latest) == MOST_FAILURES and all(wake.has_failed for wake in latest)
