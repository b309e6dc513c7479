"""Where a schedule works, who may set it going, and whether its owner may still have it run."""

from __future__ import annotations

from gateway.hub.context import HubContext
from gateway.hub.policy.rights import Rights, not_a_user
from gateway.model.chat import Person
from gateway.model.chat_errors import Refused
from gateway.model.schedule import NewSchedule, ScheduleKind
from gateway.settings import Settings


def repository_of(settings: Settings, schedule: NewSchedule) -> str:
    """Its name, or empty for a plain workspace."""
    return settings.policy(schedule.place.channel, schedule.repository or None).repository_name


def why_not_start(settings: Settings, rights: Rights, person: Person, schedule: NewSchedule) -> str:
    """Plain text for someone who has pressed a button. Empty if they could ask for it there."""
    if not rights.may_use(person, schedule.place):
        return not_a_user(person.id)
    if _may_use_its_repository(settings, rights, person, schedule):
        return ""
    problem = settings.policy(schedule.place.channel, repository_of(settings, schedule)).problem
    return problem or "You may not use the repository that it works in."


async def why_not_run(context: HubContext, rights: Rights, schedule: NewSchedule) -> str:
    """Plain text about its owner, or empty. Raises `ChatError` if the platform cannot say now."""
    place = schedule.place
    platform = context.platform_of(place)
    if not rights.serves(place):
        return "Its channel is not in ALLOWED_CHANNELS."
    try:
        owner = await platform.person(schedule.owner, place)
        # Their id may still be listed, and that alone would give them every right that they had.
        if owner.has_left:
            return "Its owner has left."
        if not rights.may_use(owner, place):
            return "Its owner is not allowed to use this bot."
        if not (await platform.view_of(place, owner.id)).is_open_to_them:
            return "Its owner, or this bot, cannot read its channel."
    except Refused:
        return "The chat service does not know its owner or its channel."
    if not _may_use_its_repository(context.settings, rights, owner, schedule):
        return "Its repository is gone, or is not open to its owner."
    return ""


def _may_use_its_repository(
    settings: Settings, rights: Rights, person: Person, schedule: NewSchedule
) -> bool:
    if schedule.kind is ScheduleKind.REMINDER:  # it has none
        return True
    return rights.may_use_repository(person, schedule.place, repository_of(settings, schedule))
