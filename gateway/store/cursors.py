"""How far each channel and thread has been read."""

from __future__ import annotations

from collections.abc import Iterable

from gateway.model.chat import Message, Place
from gateway.store.database import Sql

_AT = "WHERE platform = ? AND channel = ? AND thread = ?"


def _key(place: Place) -> tuple[str, str, str]:
    return place.platform, place.channel, place.thread


def begin(db: Sql, platform: str) -> None:
    """What was written before the first start is never replayed."""
    db.execute(
        "INSERT OR IGNORE INTO places (platform, channel, thread, cursor) VALUES (?, '', '', ?)",
        (platform, db.now()),
    )


def cursor(db: Sql, place: Place) -> int:
    """Its own, else its channel's, else that of the platform's unknown channels."""
    for candidate in (place, place.parent, Place(place.platform, "")):
        if row := db.execute(f"SELECT cursor FROM places {_AT}", _key(candidate)).fetchone():
            return int(row[0])
    return db.now()


def _add(
    db: Sql, place: Place, start: int, active_at: int, talk_at: int, passing: bool = False
) -> None:
    db.execute(
        "INSERT INTO places VALUES (?, ?, ?, ?, ?, ?, 0, ?) ON CONFLICT DO UPDATE SET"
        " active_at = max(active_at, excluded.active_at), passing = passing AND excluded.passing",
        (*_key(place), start, active_at, talk_at, passing),
    )


def touch(db: Sql, place: Place, message: Message) -> None:
    """Remember a place where the bot was spoken to."""
    _add(db, place.parent, cursor(db, place.parent), message.at, 0)
    if place.thread == message.id:
        _add(db, place, message.at, message.at, 0)
    elif place.thread:
        _add(db, place, cursor(db, place), message.at, message.at)


def overhear(db: Sql, message: Message) -> None:
    query = f"UPDATE places SET talk_at = ? {_AT} AND talk_at < ?"
    db.execute(query, (message.at, *_key(message.place), message.at))


def unread_since(db: Sql, place: Place) -> int | None:
    """Where the agent's reading of a thread ends, if people have talked there since."""
    query = f"SELECT read_at FROM places {_AT} AND talk_at > read_at"
    row = db.execute(query, _key(place)).fetchone()
    return row[0] if row else None


def mark_read(db: Sql, place: Place, at: int) -> None:
    db.execute(f"UPDATE places SET read_at = max(read_at, ?) {_AT}", (at, *_key(place)))


def mark_unread(db: Sql, place: Place) -> None:
    """A new session has not seen the thread."""
    db.execute(f"UPDATE places SET read_at = 0 {_AT}", _key(place))


def swept(db: Sql, place: Place, started: int, until: int, found: Iterable[Place] = ()) -> None:
    """Move a cursor. Places that were `found` inside keep the old one, for their own sweep."""
    for inner in found:
        at = db.now() if inner.thread else 0
        _add(db, inner, cursor(db, inner), at, at, passing=bool(inner.thread))
    db.execute(f"DELETE FROM places {_AT} AND passing AND active_at < ?", (*_key(place), started))
    db.execute(f"UPDATE places SET cursor = max(cursor, ?) {_AT}", (until, *_key(place)))


def known(db: Sql, platform: str) -> list[Place]:
    rows = db.execute(
        "SELECT channel, thread FROM places WHERE platform = ? AND channel != ''"
        " ORDER BY active_at DESC, thread",
        (platform,),
    )
    return [Place(platform, *row) for row in rows]
