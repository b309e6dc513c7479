"""The requester's name and the readable text of a turn, for turns where no run stores them."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.model.turn import Turn, TurnResult
from gateway.store.sql import Sql


@dataclass(frozen=True)
class Lacking:
    name: bool
    text: str  # in the platform's form; empty if it need not be made readable


def lacking(db: Sql, turn: Turn) -> Lacking:
    """What is not stored yet. A refused turn's text is not worth a look-up."""
    row = db.execute("SELECT * FROM turns WHERE id = ?", (turn.id,)).fetchone()
    needs_no_text = row["request"] or row["result"] == TurnResult.REFUSED
    return Lacking(name=not row["author_name"], text="" if needs_no_text else row["text"])


def fill_in(db: Sql, turn: Turn, name: str, text: str, request: str) -> None:
    """`request` is `text` made readable, and counts only if the turn still has that text."""
    query = "UPDATE turns SET author_name = ? WHERE id = ? AND author_name = ''"
    db.execute(query, (name, turn.id))
    if request != text:
        query = "UPDATE turns SET request = ? WHERE id = ? AND request = '' AND text = ?"
        db.execute(query, (request, turn.id, text))
