"""Blockers: the red checks, reviews and conflicts of a pull request, which the agent can fix."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from gateway.model.runner import RepairTicket
from gateway.model.turn import Origin
from gateway.store.pull_requests import Follow
from gateway.store.sql import Sql, from_json, new_id, to_json


class Kind(StrEnum):
    """Each is also the kind of its tickets."""

    CHECK_FAILED = "check_failed"
    REVIEW = "review"
    CONFLICT = "conflict"


class State(StrEnum):
    DUE = "due"  # the hub will hand it to the agent, once no push is under way
    OFFERED = "offered"  # it waits for a person, who presses its button or asks in words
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
        """Whether it is about an older commit. A review holds whatever was pushed since."""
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


def offered_since(db: Sql, follow: Follow, at: int) -> list[Blocker]:
    """Those offered since that time and not outdated. The oldest comes first."""
    rows = db.execute(
        "SELECT * FROM blockers WHERE pull_request = ? AND state = 'offered' AND at >= ?"
        " ORDER BY rowid",
        (follow.id, at),
    )
    return [blocker for blocker in map(_from_row, rows) if not blocker.is_outdated(follow)]


def offer(db: Sql, blocker: Blocker) -> None:
    query = "UPDATE blockers SET state = 'offered', at = ? WHERE id = ?"
    db.execute(query, (db.now(), blocker.id))


def take(db: Sql, blocker: Blocker, by: Origin) -> None:
    query = "UPDATE blockers SET state = 'taken', taken_by = ? WHERE id = ?"
    db.execute(query, (by.key, blocker.id))


def give_back(db: Sql, taken_by: Origin) -> None:
    """Offer the blockers of a fix again, after that fix has failed or was stopped."""
    query = "UPDATE blockers SET state = 'offered', taken_by = '', at = ? WHERE taken_by = ?"
    db.execute(query, (db.now(), taken_by.key))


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
