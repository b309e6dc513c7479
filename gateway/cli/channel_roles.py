"""What `doctor` says about OPS_CHANNEL, and about the channels that have a watch."""

from __future__ import annotations

from gateway.app import create_platforms
from gateway.hub.policy.rights import is_among
from gateway.model.chat import ChatError, ChatPlatform, Check, Fatal, Place, Refused
from gateway.settings import Settings
from gateway.settings.watch import WatchSection
from gateway.settings.watch_conflicts import missing_token


async def check_channel_roles(settings: Settings) -> list[Check]:
    if not settings.has_chat_token:
        return []
    labels = {f"Watch {channel}": channel for channel in settings.watches()}
    if settings.ops_channel:
        labels["OPS_CHANNEL"] = settings.ops_channel
    checks = [
        Check(label, "fail", problem)
        for label, channel in labels.items()
        if (problem := missing_token(settings, channel))
    ]
    for platform in create_platforms(settings):
        here = {label: each for label, each in labels.items() if platform.could_have_channel(each)}
        if here:
            checks += await _check_on(platform, here, settings)
    return checks


async def _check_on(
    platform: ChatPlatform, labels: dict[str, str], settings: Settings
) -> list[Check]:
    checks = []
    try:
        await platform.login()
        joined = await platform.channels()
        for label, channel in labels.items():
            place = Place(platform.name, channel)
            watch = None if label == "OPS_CHANNEL" else settings.watches()[channel]
            failure = await _check_posting(platform, label, place, joined)
            if watch and not failure:
                failure = await _check_run_as(platform, label, place, watch, settings)
            checks.append(failure or Check(label, "ok", f"the bot is in {channel}"))
    except (ChatError, Fatal) as error:
        checks.append(Check(", ".join(labels), "warn", f"not checked: {error}"))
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
    platform: ChatPlatform, label: str, place: Place, watch: WatchSection, settings: Settings
) -> Check | None:
    """On Discord, a role's id looks like a person's."""
    named = await platform.who_is(watch.run_as, place)
    fix = "Give the id of one person who may use the bot."
    if not named or named.is_group:
        return Check(label, "fail", f"run_as names {'a group' if named else 'nobody'}", fix)
    person = await platform.person(watch.run_as, place)
    if person.has_left:
        return Check(label, "fail", "run_as names someone who has left", fix)
    if not is_among(person, settings.allowed_users):
        fix = f"Add {person.id} to ALLOWED_USERS, or name someone else."
        return Check(label, "fail", "run_as may not use the bot", fix)
    return None
