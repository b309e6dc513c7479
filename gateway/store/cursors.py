"""How far each channel and thread has been read, by catch-up and by the agent.

Catch-up reads a place from its `cursor`. The agent has seen a thread up to `read_at`, and
`talk_at` is the time of the latest message there that was not a request. `swept_at` is the start of
the last round that swept the place, or tried to. A place is *stirred* from `stirred_at`, when a
round left work to be done there, until its sweep has finished: a thread that was seen to have new
messages, or a channel that was read but is still to be searched for such threads.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from gateway.model.chat import Message, Place
from gateway.store.sql import Sql

_IS_PLACE = "platform = :platform AND channel = :channel AND thread = :thread"


@dataclass(frozen=True)
class Step:
    """A thread's sweep reads its messages. A channel's does that, and then searches for threads."""

    place: Place
    is_search: bool = False


def unknown_channels(platform: str) -> Place:
    """Stands for all the channels that have no cursor of their own yet."""
    return Place(platform, "")


def begin(db: Sql, platform: str) -> None:
    """What was written before the first start is never replayed."""
    row = _columns(unknown_channels(platform), cursor=db.now())
    db.insert("places", row, "ON CONFLICT DO NOTHING")


def cursor(db: Sql, place: Place) -> int:
    """The place's own, or else its channel's, or else that of the unknown channels."""
    for candidate in (place, place.parent, unknown_channels(place.platform)):
        if row := db.first(f"SELECT cursor FROM places WHERE {_IS_PLACE}", _columns(candidate)):
            return int(row["cursor"])
    return db.now()


def known_places(db: Sql, platform: str) -> list[Place]:
    """The least recently swept come first, and among those the most recently active."""
    rows = db.execute(
        "SELECT channel, thread FROM places WHERE platform = ? AND channel != ''"
        " ORDER BY swept_at, active_at DESC, thread",
        (platform,),
    )
    return [Place(platform, row["channel"], row["thread"]) for row in rows]


def channel_steps(db: Sql, platform: str) -> list[Step]:
    """The least recently taken come first.

    After a whole round they all tie. Then every channel is read before any is searched, and the
    most recently active leads.
    """
    rows = db.execute(
        "SELECT channel, is_search FROM places, (SELECT 0 AS is_search UNION ALL SELECT 1)"
        " WHERE platform = ? AND channel != '' AND thread = ''"
        " ORDER BY iif(is_search, swept_at, max(swept_at, stirred_at)), is_search, active_at DESC",
        (platform,),
    )
    return [Step(Place(platform, row["channel"]), bool(row["is_search"])) for row in rows]


def stirred_threads(db: Sql, platform: str, channel: str | None = None) -> list[Place]:
    """Of one channel or of all. The one that has waited longest comes first."""
    rows = db.execute(
        "SELECT channel, thread FROM places"
        " WHERE platform = ? AND channel = coalesce(?, channel) AND thread != '' AND stirred_at"
        " ORDER BY stirred_at",
        (platform, channel),
    )
    return [Place(platform, row["channel"], row["thread"]) for row in rows]


def remember(db: Sql, place: Place, message: Message) -> None:
    """The bot was spoken to here, so catch-up must read this place from now on."""
    _add(db, place.parent, cursor=cursor(db, place.parent), active_at=message.at)
    if place.thread == message.id:
        _add(db, place, cursor=min(message.at, db.now()), active_at=message.at)
    elif place.thread:
        # If the thread is new to us, the agent has not seen what is above this message.
        _add(db, place, cursor=cursor(db, place), active_at=message.at, talk_at=message.at)


def remember_own_thread(db: Sql, thread: Place) -> None:
    """It is below a post that the bot has made unasked, and people may reply there."""
    _add(db, thread.parent, cursor=cursor(db, thread.parent), active_at=db.now())
    _add(db, thread, cursor=cursor(db, thread), active_at=db.now())


def add_channel(db: Sql, channel: Place) -> None:
    """Catch-up must read it, even if its platform does not list it."""
    _add(db, channel, cursor=cursor(db, channel), active_at=0)


def advance(db: Sql, place: Place, *, to: int, sweep_started: int, found: Iterable[Place]) -> None:
    """A sweep of `place` has finished.

    The channels or threads that it `found` get the old cursor, and wait for sweeps of their own.
    Such a thread is only `passing`: after its sweep it is forgotten, unless someone spoke to the
    bot there.
    """
    for inner in found:
        if inner.thread:
            now = db.now()
            _add(db, inner, cursor=cursor(db, inner), active_at=now, talk_at=now, passing=True)
            query = f"UPDATE places SET stirred_at = :now WHERE {_IS_PLACE} AND NOT stirred_at"
            db.execute(query, _columns(inner, now=now))
        else:
            _add(db, inner, cursor=cursor(db, inner), active_at=0)
    is_quiet = f"{_IS_PLACE} AND active_at < :started"
    columns = _columns(place, started=sweep_started, to=to)
    db.execute(f"DELETE FROM places WHERE {is_quiet} AND passing", columns)
    db.execute(f"UPDATE places SET stirred_at = 0 WHERE {is_quiet}", columns)
    db.execute(f"UPDATE places SET cursor = max(cursor, :to) WHERE {_IS_PLACE}", columns)


def mark_unsearched(db: Sql, channel: Place, round_started: int) -> None:
    query = f"UPDATE places SET stirred_at = :at WHERE {_IS_PLACE}"
    db.execute(query, _columns(channel, at=round_started))


def mark_swept(db: Sql, place: Place, round_started: int) -> None:
    query = f"UPDATE places SET swept_at = :at WHERE {_IS_PLACE}"
    db.execute(query, _columns(place, at=round_started))


def note_talk(db: Sql, message: Message) -> None:
    """People wrote something that was not for the agent. It reads that with its next request."""
    query = f"UPDATE places SET talk_at = :at WHERE {_IS_PLACE} AND talk_at < :at"
    db.execute(query, _columns(message.place, at=message.at))


def unread_since(db: Sql, place: Place) -> int | None:
    """Where the agent's reading of a thread ends, if people have talked there since."""
    query = f"SELECT read_at FROM places WHERE {_IS_PLACE} AND talk_at > read_at"
    row = db.first(query, _columns(place))
    return row["read_at"] if row else None


def mark_read(db: Sql, place: Place, at: int) -> None:
    query = f"UPDATE places SET read_at = max(read_at, :at) WHERE {_IS_PLACE}"
    db.execute(query, _columns(place, at=at))


def mark_unread(db: Sql, place: Place) -> None:
    """A new session has not seen the thread."""
    db.execute(f"UPDATE places SET read_at = 0 WHERE {_IS_PLACE}", _columns(place))


def _add(
    db: Sql, place: Place, *, cursor: int, active_at: int, talk_at: int = 0, passing: bool = False
) -> None:
    """A place that is known already keeps its `cursor` and its `talk_at`."""
    db.insert(
        "places",
        _columns(place, cursor=cursor, active_at=active_at, talk_at=talk_at, passing=passing),
        "ON CONFLICT DO UPDATE SET active_at = max(active_at, excluded.active_at),"
        " passing = passing AND excluded.passing",
    )


def _columns(place: Place, **others: object) -> dict[str, object]:
    return {"platform": place.platform, "channel": place.channel, "thread": place.thread, **others}
