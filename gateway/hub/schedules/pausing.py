"""Counts how runs have ended, and pauses a schedule that cannot go on."""

from __future__ import annotations

from gateway.hub.context import HubContext
from gateway.hub.output.ops import tell_operators
from gateway.hub.policy.wakes import MOST_FAILURES
from gateway.hub.schedules.notices import notice, notice_of_pause, post_notice
from gateway.model.schedule import Schedule, ScheduleKind
from gateway.model.trouble import TroubleKind
from gateway.model.turn import TurnResult
from gateway.store import schedule_runs, schedules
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
_FAILURES_IN_WORDS = {
    TurnResult.OVER_BUDGET: "was over budget",
    TurnResult.REFUSED: "was refused, since its owner may not use the bot or the repository",
}
_TROUBLE = (TroubleKind.SOURCE, "paused schedules")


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
            how = _FAILURES_IN_WORDS.get(run.result, "ended in an error")
            because = f"{MOST_FAILURES} of its runs in a row failed, and the last {how}."
            pause_and_tell(db, context, schedule, run.owner_name, because)


def _result_in_words(run: EndedRun) -> str:
    if run.schedule.kind is ScheduleKind.REMINDER and run.result is TurnResult.ANSWERED:
        return "reminded"
    return _RESULTS_IN_WORDS.get(run.result, "failed")


def pause_and_tell(
    db: Sql, context: HubContext, schedule: Schedule, owner_name: str, because: str
) -> None:
    """Pause the schedule, and tell its channel and the operators.

    If it is paused already, then someone has pressed `Run`, and only that is refused.
    """
    if schedules.pause(db, schedule.id, because):
        report = f"**{_for_operators(schedule, owner_name)} is paused.** {escaped(because)}"
        tell_operators(db, context, f"schedule:{schedule.id}:{db.now()}", report)
        post_notice(db, context, schedule, notice_of_pause(schedule, because))
    elif schedule_runs.withdraw_request(db, schedule):
        post_notice(db, context, schedule, notice("Not run", schedule, because))


def _for_operators(schedule: Schedule, owner_name: str) -> str:
    """Neither words from chat nor a channel's name are for all who read OPS_CHANNEL."""
    if schedule.is_from_file:
        return f"The schedule {code(schedule.name)}"
    owner = f"{plain(owner_name or 'someone unknown')} (`{schedule.owner}`)"
    return f"A {schedule.kind} of {owner} in channel `{schedule.place.channel}`"


async def update_trouble(context: HubContext) -> None:
    """One trouble stands for all that have paused themselves."""
    first, count = await context.db.read(schedules.paused_by_faults, MOST_FAILURES)
    if not first:
        await context.troubles.clear(*_TROUBLE)
        return
    from_chat = f"A {first.kind} of {first.owner} in channel {first.place.channel}"
    which = f"The schedule {first.name}" if first.is_from_file else from_chat
    others = f" This pause is one of {count:,}." if count > 1 else ""
    fix = "Mend the cause and press `Resume` in `!schedules`, or remove the schedule."
    detail = f"{which} is paused. {first.paused_because}{others} {fix}"
    await context.troubles.report(*_TROUBLE, detail)
