"""A turn's directors: those who told its agent what to do, besides its requester.

A person directs a turn by answering its question, or by giving a reason with a denial. Without
SELF_APPROVAL they can then allow nothing more in that turn.
"""

from __future__ import annotations

from gateway.model.turn import Turn
from gateway.store.sql import Sql


def add(db: Sql, turn: Turn, person: str) -> None:
    if person != turn.requester:
        db.execute(
            "INSERT INTO directors (turn, person, run_id)"
            " SELECT id, ?, run_id FROM turns WHERE id = ? ON CONFLICT DO NOTHING",
            (person, turn.id),
        )


def of_turn(db: Sql, turn: Turn) -> tuple[str, ...]:
    rows = db.execute("SELECT person FROM directors WHERE turn = ?", (turn.id,))
    return tuple(row["person"] for row in rows)


def new_in_run(db: Sql, turn: Turn) -> tuple[str, ...]:
    """Those who became directors after the turn's latest run had started."""
    query = "SELECT person FROM directors WHERE turn = ? AND run_id = ?"
    return tuple(row["person"] for row in db.execute(query, (turn.id, turn.run_id)))
