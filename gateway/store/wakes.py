"""The runs that a conversation has had since a person last wrote there."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.model.turn import OriginKind, TurnResult
from gateway.store.sql import Sql


@dataclass(frozen=True)
class Wake:
    origin: OriginKind
    has_failed: bool


def since_last_person(db: Sql, conversation: str, limit: int) -> list[Wake]:
    """The latest first."""
    rows = db.execute(
        "SELECT id, origin, result FROM turns INDEXED BY turns_with_a_run"
        " WHERE conversation = ? AND run_id != '' ORDER BY started_at DESC LIMIT ?",
        (conversation, limit),
    )
    wakes = []
    for row in rows.fetchall():
        origin = OriginKind(row["origin"])
        if origin.is_a_person or has_person_spoken_since(db, conversation, row["id"]):
            break
        wakes.append(Wake(origin, row["result"] == TurnResult.ERROR))
    return wakes


def has_person_spoken_since(db: Sql, conversation: str, turn_id: int) -> bool:
    """By a message, or by a button that makes a turn."""
    query = (
        "SELECT 1 FROM turns WHERE id > ? AND conversation = ? AND origin IN (?, ?)"
        " AND result != 'refused' LIMIT 1"
    )
    values = (turn_id, conversation, OriginKind.MESSAGE, OriginKind.BUTTON)
    return db.first(query, values) is not None
