"""Which schedules are due, and how their runs begin and end."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from gateway.model.chat import Place
from gateway.model.schedule import Schedule, ScheduleKind
from gateway.model.turn import TurnResult
from gateway.store import conversations, schedules
from gateway.store.sql import Sql
from gateway.store.turns import IS_OPEN

_IS_PLANNED = "next_at > 0 AND paused_because = ''"
_IS_ON_PLATFORMS = "platform IN (SELECT value FROM json_each(:platforms))"
# CROSS JOIN keeps this order of the tables, so that no turn is read but a schedule's latest.
_WITH_LAST_RUN = (
    "schedules s CROSS JOIN turns t"
    " ON t.platform = s.platform AND t.channel = s.channel AND t.message_id = s.last_run"
)


@dataclass(frozen=True)
class Due:
    """As much of a schedule as says whether it can start."""

    id: str
    kind: ScheduleKind
    channel: Place


@dataclass(frozen=True)
class EndedRun:
    schedule: Schedule
    result: TurnResult
    owner_name: str


def earliest(db: Sql, platforms: Collection[str]) -> int | None:
    """When the next run is wanted, which may have passed. This reads only indexes."""
    values = {"platforms": json.dumps(list(platforms))}
    planned = db.first(
        f"SELECT next_at FROM schedules WHERE {_IS_PLANNED} AND {_IS_ON_PLATFORMS}"
        " ORDER BY next_at LIMIT 1",
        values,
    )
    asked = db.first(
        f"SELECT 1 FROM schedules WHERE run_asked_at > 0 AND {_IS_ON_PLATFORMS} LIMIT 1", values
    )
    if asked:
        return db.now()
    return int(planned["next_at"]) if planned else None


def due(db: Sql, platforms: Collection[str]) -> list[Due]:
    """Those that someone has asked for, and then the longest overdue. None of them is running."""
    columns = "SELECT id, kind, platform, channel FROM schedules"
    can_start = f"NOT is_running AND {_IS_ON_PLATFORMS}"
    values = {"platforms": json.dumps(list(platforms)), "now": db.now()}
    queries = (
        f"{columns} WHERE run_asked_at > 0 AND {can_start} ORDER BY run_asked_at",
        f"{columns} WHERE {_IS_PLANNED} AND next_at <= :now AND run_asked_at = 0 AND {can_start}"
        " ORDER BY next_at",
    )
    return [
        Due(row["id"], ScheduleKind(row["kind"]), Place(row["platform"], row["channel"]))
        for query in queries
        for row in db.execute(query, values)
    ]


def overlapping(db: Sql) -> list[Schedule]:
    """Those that repeat, and are due again while their last run is still open."""
    rows = db.execute(
        f"SELECT s.* FROM {_WITH_LAST_RUN} WHERE is_running AND {IS_OPEN}"
        # The + keeps SQLite from using the index on `next_at`.
        " AND cron != '' AND paused_because = '' AND +next_at BETWEEN 1 AND ?",
        (db.now(),),
    )
    return [schedules.from_row(row) for row in rows]


def tasks_at_work(db: Sql) -> Counter[str]:
    """By platform. Runs that wait for a card or for a usage limit to reset do not count."""
    rows = db.execute(
        f"SELECT s.platform FROM {_WITH_LAST_RUN} WHERE is_running AND s.kind = 'task'"
        f" AND {IS_OPEN} AND not_before <= ?"
        " AND NOT EXISTS (SELECT 1 FROM approvals a WHERE a.turn = t.id AND a.state = 'open')",
        (db.now(),),
    )
    return Counter(row["platform"] for row in rows)


def unsent_posts(db: Sql, since: int) -> Counter[Place]:
    """How many of the daemon's recent posts wait, for each channel with its threads."""
    rows = db.execute(
        "SELECT platform, channel FROM outbox INDEXED BY unsent"
        " WHERE message_id IS NULL AND owner = '' AND action = 'post' AND created_at > ?",
        (since,),
    )
    return Counter(Place(*row) for row in rows)


def has_had_turn(db: Sql, schedule: Schedule, key: str) -> bool:
    query = "SELECT 1 FROM turns WHERE platform = ? AND channel = ? AND message_id = ?"
    return db.first(query, (schedule.place.platform, schedule.place.channel, key)) is not None


def begin(db: Sql, schedule: Schedule, key: str) -> None:
    """In the transaction that adds the turn with this key."""
    db.execute(
        "UPDATE schedules SET last_run = ?, last_run_at = ?, last_result = '', is_running = 1,"
        " run_asked_at = 0 WHERE id = ?",
        (key, db.now(), schedule.id),
    )


def reuse_silent_conversation(db: Sql, schedule: Schedule, now: int) -> str | None:
    """If the last run stayed silent, reset its conversation and return the key.

    Each conversation has a checkout, so this keeps silent runs from leaving one each.
    """
    row = db.first(
        f"SELECT conversation FROM {_WITH_LAST_RUN} WHERE s.id = ? AND result = ?"
        " AND heading != ''",  # it is emptied when it is posted
        (schedule.id, TurnResult.SILENT),
    )
    if not row:
        return None
    key: str = row["conversation"]
    conversations.leave_repository(db, key)
    conversations.leave_host(db, key)  # that worker may be gone, and any other will do
    db.execute("DELETE FROM limits WHERE conversation = ?", (key,))
    db.execute(
        "UPDATE conversations SET created_at = ?, repository = '', access = '', scope = '[]'"
        " WHERE key = ?",
        (now, key),
    )
    return key


def ended(db: Sql) -> list[EndedRun]:
    """The runs whose end is still to be counted. A paused turn has ended too."""
    rows = db.execute(
        f"SELECT s.*, result, author_name FROM {_WITH_LAST_RUN} WHERE is_running AND NOT {IS_OPEN}"
    )
    return [
        EndedRun(schedules.from_row(row), TurnResult(row["result"]), row["author_name"])
        for row in rows
    ]


def end(db: Sql, schedule: Schedule, result: str, failures: int) -> None:
    query = "UPDATE schedules SET is_running = 0, last_result = ?, failures = ? WHERE id = ?"
    db.execute(query, (result, failures, schedule.id))


def withdraw_request(db: Sql, schedule: Schedule) -> bool:
    """False if nobody has asked for a run."""
    query = "UPDATE schedules SET run_asked_at = 0 WHERE id = ? AND run_asked_at > 0"
    return db.execute(query, (schedule.id,)).rowcount > 0
