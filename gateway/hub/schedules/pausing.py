"""Counts how runs have ended, and pauses a schedule that cannot go on."""

from __future__ import annotations

from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.hub.output.ops import tell_operators
from gateway.hub.policy.wakes import MOST_FAILURES
from gateway.model.chat import Reply
from gateway.model.schedule import Schedule, ScheduleKind
from gateway.model.turn import TurnResult
from gateway.store import outbox, schedule_runs, schedules
from gateway.store.schedule_runs import EndedRun
from gateway.store.sql import Sql
from gateway.text import code, escaped, plain

_SUCCESSES = (TurnResult.ANSWERED, TurnResult.SILENT)
_RESULTS_IN_WORDS = {
    TurnResult.ANSWERED: "answered",
    TurnResult.SILENT: "had nothing to report",
    TurnResult.STOPPED: "stopped",
    TurnResult.OVER_BUDGET: "over budget",
}


def count_ended_runs(db: Sql, context: HubContext) -> None:
    for run in schedule_runs.ended(db):
        schedule = run.schedule
        if not schedule.next_at:
            schedules.delete(db, schedule.id)
            continue
        failures = 0 if run.result in _SUCCESSES else schedule.failures + 1
        if run.result is TurnResult.STOPPED:  # that says nothing of the next run
            failures = schedule.failures
        schedule_runs.end(db, schedule, _result_in_words(run), failures)
        if failures >= MOST_FAILURES and not schedule.is_paused:
            pause_and_tell(db, context, schedule, f"Its last {MOST_FAILURES} runs have failed.")


def _result_in_words(run: EndedRun) -> str:
    if run.schedule.kind is ScheduleKind.REMINDER and run.result is TurnResult.ANSWERED:
        return "reminded"
    return _RESULTS_IN_WORDS.get(run.result, "failed")


def pause_and_tell(db: Sql, context: HubContext, schedule: Schedule, because: str) -> None:
    """In its own place and in OPS_CHANNEL. Of one that is paused already, only in its place."""
    place = schedule.place
    if schedules.pause(db, schedule.id, because):
        # What was asked for in chat is not for all who read OPS_CHANNEL.
        which = f"The schedule {code(schedule.name)}" if schedule.name else "A schedule"
        whose = f"of user `{schedule.owner}` in channel `{place.channel}`"
        report = f"**{which} {whose} is paused.** {escaped(because)}"
        tell_operators(db, context, f"schedule:{schedule.id}:{db.now()}", report)
        text = f"**Paused:** {plain(schedule.title)}. {escaped(because)} `!schedules` resumes it."
    elif schedule_runs.withdraw_request(db, schedule):
        text = f"**Not run:** {plain(schedule.title)}. {escaped(because)}"
    else:
        return
    if place.platform in context.platforms:
        outbox.add(db, context.owner, posts.for_place(context, place, Reply(text)))
