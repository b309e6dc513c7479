"""Schedules, as people and CONFIG_FILE add and change them. `schedule_runs.py` has their runs.

After `add`, `resume` or `ask_for_run` has been committed, set `HubContext.schedules_changed`.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence

from backends.types import Access
from gateway.model.chat import Place
from gateway.model.schedule import (
    MAX_SCHEDULES,
    MAX_SCHEDULES_OF_PERSON,
    PAUSED_BY_PERSON,
    NewSchedule,
    Schedule,
    ScheduleKind,
)
from gateway.model.timing import Timing
from gateway.store.sql import Sql, new_id


def why_no_room(db: Sql, owner: str) -> str:
    """Empty if this person may add one more from chat. Plain text."""
    query = "SELECT count(*), total(owner = ?) FROM schedules WHERE name = ''"
    in_all, their_own = db.execute(query, (owner,)).fetchone()
    if their_own >= MAX_SCHEDULES_OF_PERSON:
        return f"One person can have {MAX_SCHEDULES_OF_PERSON} schedules. Delete one first."
    if in_all >= MAX_SCHEDULES:
        return f"This bot can keep {MAX_SCHEDULES:,} schedules from chat. Delete one first."
    return ""


def add(db: Sql, new: NewSchedule) -> Schedule:
    """A cron line counts from now. An instant that has passed meanwhile is due at once."""
    row = _columns(new) | _plan(db, new.timing) | {"id": new_id(), "created_at": db.now()}
    return from_row(db.insert("schedules", row, "RETURNING *").fetchall()[0])


def get(db: Sql, schedule_id: str) -> Schedule | None:
    row = db.first("SELECT * FROM schedules WHERE id = ?", (schedule_id,))
    return from_row(row) if row else None


def listed(db: Sql, *, channel: Place | None = None, owner: str | None = None) -> list[Schedule]:
    """Those of a channel with its threads, of a person, or both. The soonest come first."""
    rows = db.execute(
        "SELECT * FROM schedules WHERE (:owner IS NULL OR owner = :owner)"
        " AND (:channel IS NULL OR (platform = :platform AND channel = :channel))"
        " AND next_at > 0 ORDER BY paused_because != '', next_at, rowid",
        {
            "owner": owner,
            "platform": channel and channel.platform,
            "channel": channel and channel.channel,
        },
    )
    return [from_row(row) for row in rows]


def pause(db: Sql, schedule_id: str, because: str) -> bool:
    """`because` is a sentence of plain text. False if it is gone, or is paused already."""
    query = (
        "UPDATE schedules SET paused_because = ?, run_asked_at = 0"
        " WHERE id = ? AND paused_because = ''"
    )
    return db.execute(query, (because, schedule_id)).rowcount > 0


def paused_by_faults(db: Sql, most_failures: int) -> tuple[Schedule | None, int]:
    """The oldest schedule that was paused by a fault and not by a person, and their number.

    One from chat whose owner has lost their rights is left out, since there may be nobody who could
    delete it.
    """
    row = db.first(
        "SELECT *, min(rowid), count(*) AS in_all FROM schedules WHERE paused_because != ''"
        " AND paused_because NOT LIKE ? AND (name != '' OR failures >= ?)",
        (PAUSED_BY_PERSON.format(name="%"), most_failures),
    )
    return (from_row(row), row["in_all"]) if row and row["in_all"] else (None, 0)


def resume(db: Sql, schedule_id: str) -> Schedule | None:
    """A cron line's times in the pause are not made up for. None if it is gone, or not paused."""
    schedule = get(db, schedule_id)
    if not schedule or not schedule.is_paused:
        return None
    _update(db, schedule_id, {"paused_because": "", "failures": 0})
    if schedule.timing.repeats:
        advance(db, schedule)
    return get(db, schedule_id)


def ask_for_run(db: Sql, schedule_id: str) -> bool:
    """One more run, now, even in a pause. False if it is gone, or a run of it is under way."""
    query = (
        "UPDATE schedules SET run_asked_at = ? WHERE id = ? AND NOT (run_asked_at OR is_running)"
    )
    return db.execute(query, (db.now(), schedule_id)).rowcount > 0


def delete(db: Sql, schedule_id: str) -> bool:
    """One from CONFIG_FILE would come back at the next start. A run that is under way goes on."""
    return db.execute("DELETE FROM schedules WHERE id = ?", (schedule_id,)).rowcount > 0


def follow_file(db: Sql, written: Sequence[NewSchedule]) -> None:
    """Add, change and delete the stored ones of CONFIG_FILE, so that they are as it says.

    One that has another owner or channel is a new schedule. Any other change keeps a pause.
    """
    rows = db.execute("SELECT * FROM schedules WHERE name != ''").fetchall()
    stored = {(each.name, each.owner, each.place): each for each in map(from_row, rows)}
    for new in written:
        old = stored.pop((new.name, new.owner, new.place), None)
        if not old:
            add(db, new)
        elif old.timing != new.timing:
            _update(db, old.id, _columns(new) | _plan(db, new.timing))
        elif _columns(old) != _columns(new):
            _update(db, old.id, _columns(new))
    for removed in stored.values():
        delete(db, removed.id)


def advance(db: Sql, schedule: Schedule) -> None:
    """Set its next time to the first one after now."""
    now = db.now()
    _update(db, schedule.id, {"next_at": schedule.timing.next_after(now) or 0, "planned_at": now})


def plan_again(db: Sql) -> None:
    """After the clock was set back, work out again the next times that were planned "later"."""
    query = "SELECT * FROM schedules WHERE planned_at > ? AND cron != ''"
    for row in db.execute(query, (db.now(),)).fetchall():
        advance(db, from_row(row))


def from_row(row: sqlite3.Row) -> Schedule:
    return Schedule(
        id=row["id"],
        kind=ScheduleKind(row["kind"]),
        name=row["name"],
        owner=row["owner"],
        place=Place(row["platform"], row["channel"], row["thread"]),
        repository=row["repository"],
        prompt=row["prompt"],
        timing=Timing(zone=row["zone"], cron=row["cron"], instant=row["instant"]),
        access=Access(row["access"]),
        created_at=row["created_at"],
        next_at=row["next_at"],
        paused_because=row["paused_because"],
        run_asked_at=row["run_asked_at"],
        last_run_at=row["last_run_at"],
        last_result=row["last_result"],
        is_running=bool(row["is_running"]),
        failures=row["failures"],
    )


def _columns(new: NewSchedule) -> dict[str, object]:
    return {
        "kind": new.kind,
        "name": new.name,
        "owner": new.owner,
        "platform": new.place.platform,
        "channel": new.place.channel,
        "thread": new.place.thread,
        "repository": new.repository,
        "prompt": new.prompt,
        "zone": new.timing.zone,
        "cron": new.timing.cron,
        "instant": new.timing.instant,
        "access": new.access,
    }


def _plan(db: Sql, timing: Timing) -> dict[str, object]:
    now = db.now()
    return {"next_at": timing.next_after(now) or timing.instant, "planned_at": now}


def _update(db: Sql, schedule_id: str, columns: dict[str, object]) -> None:
    assignments = ", ".join(f"{column} = :{column}" for column in columns)
    db.execute(f"UPDATE schedules SET {assignments} WHERE id = :id", columns | {"id": schedule_id})
