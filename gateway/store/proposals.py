"""Schedules that an agent has proposed. None of them runs: confirming one adds a schedule."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gateway.clock import DAY
from gateway.model.schedule import NewSchedule
from gateway.model.turn import Turn
from gateway.store import outbox
from gateway.store.outbox import Delivery
from gateway.store.retention import BATCH
from gateway.store.sql import Sql, from_json, to_json

LIFETIME = DAY
EXPIRED = "Not scheduled: nobody confirmed it within a day. Ask again if you still want it."


@dataclass(frozen=True, kw_only=True)
class Proposal:
    id: str
    schedule: NewSchedule
    created_at: int
    outcome: str = ""  # as its card says it; empty while it is open


def add(db: Sql, proposal: Proposal, turn: Turn, tool_call: str, card: Sequence[Delivery]) -> None:
    row = {
        "id": proposal.id,
        "tool_call": tool_call,
        "turn": turn.id,
        "schedule": to_json(proposal.schedule),
        "created_at": proposal.created_at,
    }
    db.insert("proposals", row)
    *earlier_parts, with_buttons = card
    outbox.add(db, turn.owner, [*earlier_parts, replace(with_buttons, key=proposal.id, keep=True)])


def get(db: Sql, proposal_id: str) -> Proposal | None:
    row = db.first("SELECT * FROM proposals WHERE id = ?", (proposal_id,))
    return _from_row(row) if row else None


def made_by(db: Sql, tool_call: str) -> Proposal | None:
    row = db.first("SELECT * FROM proposals WHERE tool_call = ?", (tool_call,))
    return _from_row(row) if row else None


def of_turn(db: Sql, turn: Turn) -> list[Proposal]:
    rows = db.execute("SELECT * FROM proposals WHERE turn = ?", (turn.id,))
    return [_from_row(row) for row in rows]


def close(db: Sql, proposal_id: str, outcome: str) -> None:
    """The outcome takes the place of the card's buttons."""
    query = "UPDATE proposals SET closed_at = ?, outcome = ? WHERE id = ?"
    db.execute(query, (db.now(), outcome, proposal_id))
    outbox.close_card(db, proposal_id, outcome)


def close_unconfirmed(db: Sql, before: int) -> bool:
    """Returns True if there may be more."""
    query = "SELECT id FROM proposals WHERE closed_at = 0 AND created_at < ? LIMIT ?"
    rows = db.execute(query, (before, BATCH)).fetchall()
    for (proposal_id,) in rows:
        close(db, proposal_id, EXPIRED)
    return len(rows) == BATCH


def prune(db: Sql, before: int) -> bool:
    """Returns True if there may be more."""
    query = "SELECT id FROM proposals WHERE closed_at BETWEEN 1 AND ? LIMIT ?"
    rows = db.execute(query, (before, BATCH)).fetchall()
    for (proposal_id,) in rows:
        db.execute("DELETE FROM proposals WHERE id = ?", (proposal_id,))
        db.execute(
            "DELETE FROM outbox WHERE key = ? AND action = 'post' AND message_id IS NOT NULL",
            (proposal_id,),
        )
    return len(rows) == BATCH


def _from_row(row: sqlite3.Row) -> Proposal:
    return Proposal(
        id=row["id"],
        schedule=from_json(NewSchedule, row["schedule"]),
        created_at=row["created_at"],
        outcome=row["outcome"],
    )
