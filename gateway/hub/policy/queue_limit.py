"""How many turns one person may have waiting."""

from __future__ import annotations

from gateway.settings import Settings
from gateway.store import queue
from gateway.store.sql import Sql


def has_room(db: Sql, settings: Settings, requester: str) -> bool:
    """Whether they may add one more."""
    return _count(db, settings, requester) < settings.max_queued_per_user


def is_exceeded(db: Sql, settings: Settings, requester: str) -> bool:
    """For a turn that is stored already, and so is in the count."""
    return _count(db, settings, requester) > settings.max_queued_per_user


def over_limit_message(settings: Settings) -> str:
    return (
        f"You have {settings.max_queued_per_user} messages waiting, which is the limit "
        "(`MAX_QUEUED_PER_USER`). Send this one again when some have run."
    )


def _count(db: Sql, settings: Settings, requester: str) -> int:
    """Their waiting turns, and those stored as running that only wait for a directory or worker."""
    most_with_agents = 2 * settings.max_concurrent_turns  # at work, and waiting on cards
    without_agents = max(0, queue.running_count(db, requester) - most_with_agents)
    return queue.waiting_count(db, requester) + without_agents
