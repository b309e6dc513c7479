"""The buttons that run, pause, resume and delete a schedule."""

from __future__ import annotations

from dataclasses import replace

import structlog

from gateway.hub.context import HubContext
from gateway.hub.look_ups import LookUps
from gateway.hub.policy.rights import Rights
from gateway.hub.policy.schedule_rights import why_not_start
from gateway.hub.schedules.notices import notice, notice_of_pause, post_notice
from gateway.model.actions import Action, Verb
from gateway.model.chat import Person, Place, Reply
from gateway.model.schedule import PAUSED_BY_PERSON, Schedule, in_zone_of
from gateway.store import schedules
from gateway.store.sql import Sql

_GONE = "That schedule has ended, or was deleted."
_UNCHECKED = "Could not check your rights in that schedule's channel just now. Press it again."
_HOW_TO_RESUME = "Send !schedules for a button to resume it."

log = structlog.get_logger()


async def press_on_schedule(
    context: HubContext, rights: Rights, person: Person, place: Place, action: Action
) -> str:
    """Returns a note that only the presser sees."""
    schedule = await context.db.read(schedules.get, action.target)
    if not schedule or schedule.place.platform != place.platform:
        return _GONE
    if person.id != schedule.owner and not rights.is_admin(person, place):
        return "Only the schedule's owner or an admin can do that."
    starts_it = action.verb in (Verb.RUN_SCHEDULE, Verb.RESUME_SCHEDULE)
    if starts_it and (refusal := await _why_not_start(context, rights, person.id, schedule)):
        return refusal

    note = await context.db.write(_carry_out, context, action, person)
    context.schedules_changed.set()
    log.info("schedule button pressed", schedule=schedule.id, verb=action.verb, by=person.id)
    return note


async def _why_not_start(context: HubContext, rights: Rights, user: str, schedule: Schedule) -> str:
    """It runs with its owner's rights. So the presser needs them too, in the schedule's place."""
    platform, look_ups = context.platform_of(schedule.place), LookUps(context.clock)
    person = await look_ups.one(platform.person(user, schedule.place))
    view = await look_ups.one(platform.view_of(schedule.place, user))
    if not person or not view:
        return _UNCHECKED
    if not view.is_open_to_them:
        return "You cannot read the place where that schedule posts."
    return why_not_start(context.settings, rights, person, schedule)


def _carry_out(db: Sql, context: HubContext, action: Action, person: Person) -> str:
    schedule = schedules.get(db, action.target)
    if not schedule:
        return _GONE
    if not schedule.next_at and action.verb is not Verb.DELETE_SCHEDULE:
        return "Its only run has begun, and no other will follow."
    match action.verb:
        case Verb.RUN_SCHEDULE:
            return _run(db, schedule)
        case Verb.PAUSE_SCHEDULE:
            return _pause(db, context, schedule, person)
        case Verb.RESUME_SCHEDULE:
            return _resume(db, schedule, person)
    return _delete(db, context, schedule, person)


def _run(db: Sql, schedule: Schedule) -> str:
    if not schedules.ask_for_run(db, schedule.id):
        return "A run of it is under way already."
    afterwards = "It stays paused." if schedule.is_paused else "Its times stay as they are."
    return f"It runs now, in its own channel. {afterwards}"


def _pause(db: Sql, context: HubContext, schedule: Schedule, person: Person) -> str:
    because = PAUSED_BY_PERSON.format(name=person.name)
    if not schedules.pause(db, schedule.id, because):
        return f"It is paused already: {schedule.paused_because} {_HOW_TO_RESUME}"
    if person.id != schedule.owner:
        _tell_owner(db, context, schedule, notice_of_pause(schedule, because))
    return f"Paused. {_about_open_run(schedule)}{_HOW_TO_RESUME}"


def _resume(db: Sql, schedule: Schedule, person: Person) -> str:
    resumed = schedules.resume(db, schedule.id)
    if not resumed:
        return f"It is not paused. {_next_time(schedule, person)}"
    if resumed.next_at <= db.now():
        return "Resumed. Its time passed during the pause, so it runs now."
    return f"Resumed. {_next_time(resumed, person)}"


def _next_time(schedule: Schedule, person: Person) -> str:
    return f"Next: {in_zone_of(person, schedule.timing).local_time(schedule.next_at)}."


def _about_open_run(schedule: Schedule) -> str:
    return "The run that is under way goes on. " if schedule.is_running else ""


def _delete(db: Sql, context: HubContext, schedule: Schedule, person: Person) -> str:
    if schedule.is_from_file:
        return (
            "That schedule is in CONFIG_FILE, so only the operator can remove it. You can pause it."
        )
    schedules.delete(db, schedule.id)
    if person.id != schedule.owner:
        deleted = notice("Deleted", schedule, f"{person.name} deleted it.")
        _tell_owner(db, context, schedule, deleted)
    return f"{_about_open_run(schedule)}Deleted: {schedule.title}"


def _tell_owner(db: Sql, context: HubContext, schedule: Schedule, reply: Reply) -> None:
    post_notice(db, context, schedule, replace(reply, notify=schedule.owner))
