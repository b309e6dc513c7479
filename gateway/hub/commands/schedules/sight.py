"""Which schedules a list may show: those that all of its readers could see for themselves."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from gateway.hub.commands.invocation import Invocation
from gateway.hub.concurrency import all_of
from gateway.hub.policy.audience import Audience, Channel
from gateway.hub.policy.schedule_rights import repository_of
from gateway.model.chat import Place, PlaceView
from gateway.model.schedule import Schedule, ScheduleKind
from gateway.store import schedules

_MOST_LOOK_UPS = 30  # of channels, and as many of threads


@dataclass(frozen=True)
class Entry:
    schedule: Schedule
    channel: PlaceView | None  # None if the platform did not say


@dataclass(frozen=True)
class Sight:
    entries: list[Entry]
    unchecked: int  # how many are left out since their place was not looked up


async def schedules_in_sight(invocation: Invocation, audience: Audience) -> Sight:
    """The asker's own come first, then this channel's, and among equals the soonest."""
    here, asker = invocation.turn.place, invocation.person.id

    def is_own_and_private(schedule: Schedule) -> bool:
        """Its owner can find it and delete it, whatever rights they have lost since."""
        return audience.is_asker_alone and schedule.owner == asker

    candidates = [
        each
        for each in await invocation.db.read(schedules.listed)
        if each.place.platform == here.platform
        and (is_own_and_private(each) or audience.could_see(each.place))
    ]
    candidates.sort(key=lambda each: (each.owner != asker, each.place.parent != here.parent))
    places = _first_few(each.place.parent for each in candidates)
    channels = dict(zip(places, await all_of(map(audience.look_at, places)), strict=True))

    in_open_channels = {
        each.id: each
        for each in candidates
        if (channel := channels.get(each.place.parent))
        and not is_own_and_private(each)
        and _may_see(invocation, audience, each, channel)
    }
    threads = _first_few(each.place for each in in_open_channels.values() if each.place.thread)
    answers = await all_of(map(audience.may_see_thread, threads))
    is_thread_open = dict(zip(threads, answers, strict=True))

    entries, unchecked = [], 0
    for each in candidates:
        channel = channels.get(each.place.parent)
        entry = Entry(each, channel.view if channel else None)
        if is_own_and_private(each):
            entries.append(entry)
        elif not channel:
            unchecked += 1
        elif each.id in in_open_channels:
            if not each.place.thread or is_thread_open.get(each.place):
                entries.append(entry)
            elif each.place not in is_thread_open:
                unchecked += 1
    return Sight(entries, unchecked)


def _first_few(places: Iterable[Place]) -> list[Place]:
    return list(dict.fromkeys(places))[:_MOST_LOOK_UPS]


def _may_see(
    invocation: Invocation, audience: Audience, schedule: Schedule, channel: Channel
) -> bool:
    if schedule.kind is ScheduleKind.REMINDER:  # it belongs to no repository
        return audience.may_know_of(schedule.place, channel.view)
    repository = repository_of(invocation.settings, schedule)
    return audience.may_see_work(schedule.place, repository, channel)
