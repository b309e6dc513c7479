"""The thread of a turn that has a heading, which is opened only when the turn first posts.

Until then the turn's place is the channel, and its posts wait in a queue of their own.
"""

from __future__ import annotations

from dataclasses import replace

from gateway.model.chat import Place
from gateway.model.turn import Turn
from gateway.store import cursors, outbox, turns
from gateway.store.sql import Sql

_QUEUE_PREFIX = "under heading:"


def queue_key_for(turn: Turn) -> str:
    return f"{_QUEUE_PREFIX}{turn.id}"


def waits_for_heading(delivery: outbox.Delivery) -> bool:
    return delivery.queue_key.startswith(_QUEUE_PREFIX)


def turn_of(db: Sql, waiting: outbox.Delivery) -> Turn | None:
    """As it is now: its thread may have been opened since the delivery was made."""
    return turns.get(db, int(waiting.queue_key.removeprefix(_QUEUE_PREFIX)))


def has_posted(db: Sql, turn: Turn) -> bool:
    """Whether the heading is in chat, or on its way there."""
    latest = turns.get(db, turn.id)
    if latest and not latest.heading:
        return True
    return outbox.next_in(db, turn.owner, queue_key_for(turn)) is not None


def record_posted(db: Sql, turn: Turn, place: Place) -> None:
    """The heading is posted, so the turn is answered in `place`, and replies there reach it."""
    db.execute("UPDATE turns SET heading = '', thread = ? WHERE id = ?", (place.thread, turn.id))
    if place.thread:
        db.execute(
            "UPDATE conversations SET place = ?, opened = 1 WHERE key = ?",
            (place.key, turn.conversation),
        )
        cursors.remember_own_thread(db, place)


def release_posts(db: Sql, owner: str, queue_key: str, place: Place) -> None:
    """Move the posts that waited for the heading to the end of the place's queue."""
    waiting = outbox.all_in(db, owner, queue_key)
    for delivery in waiting:
        outbox.settle(db, delivery, None)
    outbox.add(db, owner, [replace(each, queue_key=place.key, place=place) for each in waiting])
