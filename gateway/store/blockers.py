"""Blockers: the red checks, reviews and conflicts of a pull request, which the agent can fix."""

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
class Blocker:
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
) -> Blocker:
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
    return _from_row(db.insert("blockers", row, "RETURNING *").fetchall()[0])


def get(db: Sql, blocker_id: str) -> Blocker | None:
    row = db.first("SELECT * FROM blockers WHERE id = ?", (blocker_id,))
    return _from_row(row) if row else None


def due(db: Sql, follow: Follow) -> list[Blocker]:
    """The oldest comes first."""
    query = "SELECT * FROM blockers WHERE pull_request = ? AND state = 'due' ORDER BY rowid"
    return [_from_row(row) for row in db.execute(query, (follow.id,))]


def set_state(db: Sql, blocker: Blocker, state: State) -> None:
    db.execute("UPDATE blockers SET state = ? WHERE id = ?", (state, blocker.id))


def remove(db: Sql, blocker: Blocker) -> None:
    db.execute("DELETE FROM blockers WHERE id = ?", (blocker.id,))


def remove_failed_checks(db: Sql, follow: Follow) -> None:
    query = "DELETE FROM blockers WHERE pull_request = ? AND kind = ?"
    db.execute(query, (follow.id, Kind.CHECK_FAILED))


def _from_row(row: sqlite3.Row) -> Blocker:
    return Blocker(
        id=row["id"],
        pull_id=row["pull_request"],
        kind=Kind(row["kind"]),
        head=row["head"],
        headline=row["headline"],
        tickets=from_json(tuple[RepairTicket, ...], row["tickets"]),
        state=State(row["state"]),
    )
