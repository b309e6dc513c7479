"""Setbacks: the red checks, reviews and conflicts of a pull request, which the agent can fix."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from gateway.model.runner import RepairTicket
from gateway.store.pull_requests import Follow
from gateway.store.sql import Sql, from_json, new_id, to_json


class Kind(StrEnum):
    """Each is also the kind of its tickets."""

    CHECK_FAILED = "check_failed"
    REVIEW = "review"
    CONFLICT = "conflict"


class State(StrEnum):
    DUE = "due"  # the hub will hand it to the agent, once no push is under way
    OFFERED = "offered"  # its notice has a button
    TAKEN = "taken"  # a turn has its tickets


@dataclass(frozen=True, kw_only=True)
class Setback:
    id: str
    pull_id: int
    kind: Kind
    head: str  # the pull request's, when it happened
    headline: str  # of its notice, in Markdown
    tickets: tuple[RepairTicket, ...]
    state: State

    def is_outdated(self, follow: Follow) -> bool:
        """A check or a conflict is about one commit. What a reviewer wrote stands."""
        return self.kind is not Kind.REVIEW and self.head != follow.head


def add(
    db: Sql,
    follow: Follow,
    kind: Kind,
    headline: str,
    tickets: Sequence[RepairTicket],
    state: State,
) -> Setback:
    row = {
        "id": new_id(),
        "pull_request": follow.id,
        "kind": kind,
        "head": follow.head,
        "headline": headline,
        "tickets": to_json(tickets),
        "state": state,
        "at": db.now(),
    }
    return _from_row(db.insert("setbacks", row, "RETURNING *").fetchall()[0])


def get(db: Sql, setback_id: str) -> Setback | None:
    row = db.first("SELECT * FROM setbacks WHERE id = ?", (setback_id,))
    return _from_row(row) if row else None


def due(db: Sql, follow: Follow) -> list[Setback]:
    """The oldest comes first."""
    query = "SELECT * FROM setbacks WHERE pull_request = ? AND state = 'due' ORDER BY rowid"
    return [_from_row(row) for row in db.execute(query, (follow.id,))]


def set_state(db: Sql, setback: Setback, state: State) -> None:
    db.execute("UPDATE setbacks SET state = ? WHERE id = ?", (state, setback.id))


def remove(db: Sql, setback: Setback) -> None:
    db.execute("DELETE FROM setbacks WHERE id = ?", (setback.id,))


def remove_failed_checks(db: Sql, follow: Follow) -> None:
    query = "DELETE FROM setbacks WHERE pull_request = ? AND kind = ?"
    db.execute(query, (follow.id, Kind.CHECK_FAILED))


def _from_row(row: sqlite3.Row) -> Setback:
    return Setback(
        id=row["id"],
        pull_id=row["pull_request"],
        kind=Kind(row["kind"]),
        head=row["head"],
        headline=row["headline"],
        tickets=from_json(tuple[RepairTicket, ...], row["tickets"]),
        state=State(row["state"]),
    )
