"""What earlier turns tell of people and places, where a platform will not say."""

from __future__ import annotations

from gateway.model.chat import Place
from gateway.store import turns
from gateway.store.sql import Sql


def recently_seen(db: Sql, platform: str, limit: int) -> list[str]:
    """The ids of those who have answered a card, and then of those who have asked for something."""
    rows = db.execute(
        f"WITH recent AS (SELECT id, author FROM {turns.RECENT} WHERE platform = :platform)"
        " SELECT person FROM ("
        "  SELECT author AS person, 0 AS has_answered, id FROM recent"
        "  UNION ALL SELECT a.decided_by, 1, recent.id"
        "  FROM recent JOIN approvals a ON a.turn = recent.id WHERE a.decided_by != '')"
        " GROUP BY person ORDER BY max(has_answered) DESC, max(id) DESC LIMIT :limit",
        {"platform": platform, "limit": limit},
    )
    return [row["person"] for row in rows]


def is_dm(db: Sql, place: Place) -> bool:
    """Whether it is a DM, going by a stored message from there."""
    row = db.first(
        "SELECT json_extract(message, '$.direct') AS direct FROM turns"
        " WHERE platform = ? AND channel = ? AND message LIKE '{%'"
        " ORDER BY thread DESC, at DESC LIMIT 1",
        (place.platform, place.channel),
    )
    return bool(row and row["direct"])
