"""Whether a schedule's owner may still have it run."""

from __future__ import annotations

from gateway.hub.context import HubContext
from gateway.hub.policy.rights import Rights
from gateway.model.chat import Refused
from gateway.model.schedule import Schedule, ScheduleKind


async def why_not_run(context: HubContext, rights: Rights, schedule: Schedule) -> str:
    """A sentence of plain text, or empty. Raises `ChatError` if the platform cannot say now."""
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

    if schedule.kind is ScheduleKind.TASK:
        policy = context.settings.policy(place.channel, schedule.repository or None)
        if not rights.may_use_repository(owner, place, policy.repository_name):
            return "Its repository is gone, or is not open to its owner."
    return ""
