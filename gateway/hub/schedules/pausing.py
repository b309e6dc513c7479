"""Counts how runs have ended, and pauses a schedule that cannot go on."""

from __future__ import annotations

from backends.text import paragraphs
from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.hub.output.ops import tell_operators
from gateway.hub.policy.wakes import MOST_FAILURES
from gateway.model.actions import Action, Verb
from gateway.model.chat import Button, Reply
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
    """One that is paused already was asked for a run, and only that request is answered."""
    place, title = schedule.place, plain(schedule.title)
    if schedules.pause(db, schedule.id, because):
        report = f"**{_for_operators(schedule)} is paused.** {escaped(because)}"
        tell_operators(db, context, f"schedule:{schedule.id}:{db.now()}", report)
        resume = Button("Resume", Action(Verb.RESUME_SCHEDULE, schedule.id).encode(), "primary")
        notice = Reply(paragraphs(f"**Paused:** {title}", escaped(because)), buttons=(resume,))
    elif schedule_runs.withdraw_request(db, schedule):
        notice = Reply(paragraphs(f"**Not run:** {title}", escaped(because)))
    else:
        return
    if place.platform in context.platforms:  # its token may have been taken away during a run
        outbox.add(db, context.owner, posts.for_place(context, place, notice))


def _for_operators(schedule: Schedule) -> str:
    """What someone has asked for in chat is not for all who read OPS_CHANNEL."""
    if schedule.is_from_file:
        return f"The schedule {code(schedule.name)}"
    return f"A schedule of user `{schedule.owner}` in channel `{schedule.place.channel}`"
