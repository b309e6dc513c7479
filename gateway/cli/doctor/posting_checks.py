"""Checks the channels in which the bot posts unasked: OPS_CHANNEL, watches and schedules."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from gateway.app import create_platforms
from gateway.hub.policy.rights import is_among
from gateway.model.chat import Place
from gateway.model.chat_errors import ChatError, Fatal, Refused
from gateway.model.checks import Check
from gateway.model.platform import ChatPlatform
from gateway.settings import Settings
from gateway.settings.watch_conflicts import missing_token

_MOST_SCHEDULE_ROWS = 50  # each costs requests to the platform


@dataclass(frozen=True)
class _Use:
    """A channel that the settings have the bot post in, and the person whom it works for there."""

    channel: str
    run_as: str = ""  # empty if nothing runs there


async def check_posting_channels(settings: Settings) -> list[Check]:
    if not settings.has_chat_token:
        return []
    uses = {
        f"Watch {channel}": _Use(channel, watch.run_as)
        for channel, watch in settings.watches().items()
    }
    if settings.ops_channel:
        uses["OPS_CHANNEL"] = _Use(settings.ops_channel)
    of_schedules = _uses_of_schedules(settings)
    uses.update(of_schedules[:_MOST_SCHEDULE_ROWS])
    checks = [
        Check(label, "fail", problem)
        for label, use in uses.items()
        if (problem := missing_token(settings, use.channel))
    ]
    for platform in create_platforms(settings):
        here = {
            label: use for label, use in uses.items() if platform.could_have_channel(use.channel)
        }
        if here:
            checks += await _check_on(platform, here, settings)
    if left_out := len(of_schedules[_MOST_SCHEDULE_ROWS:]):
        detail = f"not checked: {left_out:,} more pairs of channel and run_as"
        checks.append(Check("Schedules", "warn", detail, "Each is checked before it runs."))
    return checks


def _uses_of_schedules(settings: Settings) -> list[tuple[str, _Use]]:
    """Each with its label. Schedules that have the same channel and `run_as` share one."""
    names_by_use = defaultdict(list)
    for name, schedule in settings.schedules().items():
        names_by_use[_Use(schedule.channel, schedule.run_as)].append(name)
    return [
        (f"Schedule {first} and {len(others):,} more" if others else f"Schedule {first}", use)
        for use, (first, *others) in names_by_use.items()
    ]


async def _check_on(
    platform: ChatPlatform, uses: dict[str, _Use], settings: Settings
) -> list[Check]:
    checks = []
    try:
        await platform.login()
        joined = await platform.channels()
        for label, use in uses.items():
            place = Place(platform.name, use.channel)
            failure = await _check_posting(platform, label, place, joined)
            if use.run_as and not failure:
                failure = await _check_run_as(platform, label, place, use.run_as, settings)
            checks.append(failure or Check(label, "ok", f"the bot is in {use.channel}"))
    except (ChatError, Fatal) as error:
        checks.append(Check(", ".join(uses), "warn", f"not checked: {error}"))
    finally:
        await platform.close()
    return checks


async def _check_posting(
    platform: ChatPlatform, label: str, place: Place, joined: list[Place]
) -> Check | None:
    fix = "Check the id, invite the bot, and let it post."
    if place not in joined:
        return Check(label, "fail", f"the bot is not in {place.channel}", fix)
    try:
        await platform.check_posting(place)
    except Refused as refusal:
        return Check(label, "fail", f"the bot cannot post in {place.channel}: {refusal}", fix)
    return None


async def _check_run_as(
    platform: ChatPlatform, label: str, place: Place, run_as: str, settings: Settings
) -> Check | None:
    """The platform is asked, since on Discord a role's id looks like a person's."""
    named = await platform.who_is(run_as, place)
    fix = "Give the id of one person who may use the bot."
    if not named or named.is_group:
        return Check(label, "fail", f"run_as names {'a group' if named else 'nobody'}", fix)
    person = await platform.person(run_as, place)
    if person.has_left:
        return Check(label, "fail", "run_as names someone who has left", fix)
    if not is_among(person, settings.allowed_users):
        fix = f"Add {person.id} to ALLOWED_USERS, or name someone else."
        return Check(label, "fail", "run_as may not use the bot", fix)
    return None
