"""The commands that agents have left running."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

from backends.types import Access
from gateway.model.runner import Outcome
from gateway.model.turn import Turn
from gateway.store import turns
from gateway.store.sql import Sql


@dataclass(frozen=True, kw_only=True)
class StoredTask:
    key: str  # `BackgroundTask.key`
    turn_id: int  # of the turn that started it
    host: str
    access: Access  # that the turn had
    command: str
    left_at: int
    is_settled: bool  # it needs no follow-up any more, and its host should end it


def add(db: Sql, turn: Turn, outcome: Outcome) -> None:
    """Store the commands that a run has left. A stopped run's are ended with no follow-up."""
    for task in outcome.left_running:
        row = {
            "key": task.key,
            "turn": turn.id,
            "conversation": turn.conversation,
            "host": outcome.host,
            "access": outcome.access,
            "command": task.command,
            "left_at": db.now(),
            "is_settled": outcome.stopped,
        }
        db.insert("background_tasks", row, "ON CONFLICT DO NOTHING")


def every(db: Sql) -> list[StoredTask]:
    """The oldest first."""
    return [_task(row) for row in db.execute("SELECT * FROM background_tasks ORDER BY rowid")]


def unsettled(db: Sql) -> list[StoredTask]:
    return [task for task in every(db) if not task.is_settled]


def unsettled_in(db: Sql, conversation: str) -> list[StoredTask]:
    query = (
        "SELECT * FROM background_tasks WHERE conversation = ? AND NOT is_settled ORDER BY rowid"
    )
    return [_task(row) for row in db.execute(query, (conversation,))]


def starters(db: Sql, tasks: Iterable[StoredTask]) -> dict[StoredTask, Turn]:
    """The turn that started each, unless that has been pruned."""
    return {task: turn for task in tasks if (turn := turns.get(db, task.turn_id))}


def settle(db: Sql, task: StoredTask) -> bool:
    """Mark it as needing no follow-up. False if it was marked already."""
    query = "UPDATE background_tasks SET is_settled = 1 WHERE key = ? AND NOT is_settled"
    return db.execute(query, (task.key,)).rowcount > 0


def delete(db: Sql, task: StoredTask) -> None:
    db.execute("DELETE FROM background_tasks WHERE key = ?", (task.key,))


def _task(row: sqlite3.Row) -> StoredTask:
    return StoredTask(
        key=row["key"],
        turn_id=row["turn"],
        host=row["host"],
        access=Access(row["access"]),
        command=row["command"],
        left_at=row["left_at"],
        is_settled=bool(row["is_settled"]),
    )
