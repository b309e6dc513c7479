"""One person's requests in a channel, whichever of its threads they are in."""

from __future__ import annotations

from gateway.model.chat import Place
from gateway.model.turn import Turn
from gateway.store import turns
from gateway.store.sql import Sql

_THEIRS = (
    "platform = :platform AND channel = :channel AND author = :author AND at <= :at"
    " AND lane != 'instant' AND owner = ''"
)


def still_open(db: Sql, author: str, place: Place, asked_by: int) -> list[Turn]:
    """For each conversation, the one that runs or else the oldest."""
    rows = db.execute(
        f"SELECT * FROM turns INDEXED BY open_turns WHERE {turns.IS_OPEN} AND {_THEIRS}"
        " AND confirmed_at <= :at ORDER BY state = 'running' DESC, at",
        _parameters(author, place, asked_by),
    )
    by_conversation: dict[str, Turn] = {}
    for row in rows:
        by_conversation.setdefault(row["conversation"], turns.from_row(row))
    return list(by_conversation.values())


def latest_in_a_thread(db: Sql, author: str, place: Place, asked_by: int) -> Turn | None:
    return turns.first(
        db,
        f"SELECT * FROM {turns.RECENT} WHERE {_THEIRS} AND thread != '' AND message != ''"
        " AND command = '' AND result NOT IN ('refused', 'deleted', 'talk')"
        " ORDER BY at DESC LIMIT 1",
        _parameters(author, place, asked_by),
    )


def _parameters(author: str, place: Place, at: int) -> dict[str, object]:
    return {"platform": place.platform, "channel": place.channel, "author": author, "at": at}
