"""The turn that one run of a schedule is."""

from __future__ import annotations

from backends.text import paragraphs
from gateway.clock import MINUTE
from gateway.model.schedule import Schedule, ScheduleKind
from gateway.model.turn import Intent, NewTurn, Origin, OriginKind, Priority, TurnKind
from gateway.store import conversations, schedule_runs, schedules
from gateway.store.sql import Sql, new_id
from gateway.text import escaped, plain

_LATE = 2 * MINUTE


def begin_run(db: Sql, checked: Schedule) -> NewTurn | None:
    """The turn for a due run. This runs in `TurnQueue.submit`, so no crash loses or repeats it."""
    schedule = schedules.get(db, checked.id)
    if schedule != checked:  # it changed while its owner was looked up
        return None
    now = db.now()
    name = schedule.name or schedule.id
    if not schedule.is_paused and 0 < schedule.next_at <= now:
        due = schedule.timing.latest_time(schedule.next_at, now)  # one run for all that were missed
        key = f"schedule:{name}:{due}"
        schedules.advance(db, schedule)
    elif schedule.run_asked_at:
        due = now
        key = f"schedule:{name}:asked:{schedule.run_asked_at}"
    else:
        return None
    if schedule_runs.has_had_turn(db, schedule, key):  # the clock was set back
        return None

    describe = _reminder if schedule.kind is ScheduleKind.REMINDER else _task
    turn = describe(db, schedule, Origin(OriginKind.SCHEDULE, key), due, now)
    schedule_runs.begin(db, schedule, key)
    return turn


def _reminder(db: Sql, schedule: Schedule, origin: Origin, due: int, now: int) -> NewTurn:
    text = paragraphs(schedule.prompt, escaped(_lateness(schedule, due, now)))
    return NewTurn(
        origin=origin,
        requester=schedule.owner,
        requested_at=now,
        place=schedule.place,
        conversation=conversations.key_for(db, schedule.place, by_thread=False),
        intent=Intent(kind=TurnKind.REMINDER, text=text, priority=Priority.INSTANT),
    )


def _task(db: Sql, schedule: Schedule, origin: Origin, due: int, now: int) -> NewTurn:
    channel = schedule.place.parent
    conversation = schedule_runs.reuse_silent_conversation(db, schedule, now)
    local_time = schedule.timing.local_time(now)
    about = f"This is a scheduled run. It is now {local_time}. {_lateness(schedule, due, now)}"
    return NewTurn(
        origin=origin,
        requester=schedule.owner,
        requested_at=now,
        place=channel,
        conversation=conversation or f"{channel.key}:schedule-{new_id()}",
        intent=Intent(text=paragraphs(schedule.prompt, about.rstrip())),
        repository=schedule.repository or None,
        access_limit=schedule.access,
        heading=f"**Scheduled:** {plain(schedule.title)} · {escaped(local_time)}",
    )


def _lateness(schedule: Schedule, due: int, now: int) -> str:
    if now - due < _LATE:
        return ""
    return f"This is late: it was due on {schedule.timing.local_time(due)}."
