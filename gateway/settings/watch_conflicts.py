"""Finds the watches that are valid alone, but cannot work with the other settings."""

from __future__ import annotations

from collections.abc import Iterator

from backends.types import Access
from gateway.settings.settings import Settings
from gateway.settings.watch import WatchSection


def watch_conflicts(settings: Settings, *, serving: bool) -> Iterator[str]:
    for channel, watch in settings.watches().items():
        key = f"CONFIG_FILE: channels.{channel}.watch"
        if problem := missing_sandbox(settings, watch.access):
            yield f"{key}.access: {problem}"
        if settings.allowed_channels and channel not in settings.allowed_channels:
            yield f"{key}: the channel is not served. Add it to ALLOWED_CHANNELS."
        yield from _ids_of_other_platform(key, channel, watch)
        if serving and (problem := missing_token(settings, channel)):
            yield f"{key}: {problem}"


def missing_sandbox(settings: Settings, access: Access) -> str:
    """Empty unless this access needs a sandbox, and there is none."""
    if access is Access.AUTO and not settings.may_have_sandbox:
        return "auto needs a sandbox. Set SANDBOX=bubblewrap, or choose ask."
    return ""


def missing_token(settings: Settings, channel: str) -> str:
    """Empty if the bot is on the channel's platform."""
    platform = platform_of_id(channel)
    token = settings.discord_bot_token if platform == "Discord" else settings.slack_bot_token
    if token:
        return ""
    return f"the channel is on {platform}, which has no token. Set {platform.upper()}_BOT_TOKEN."


def _ids_of_other_platform(key: str, channel: str, watch: WatchSection) -> Iterator[str]:
    platform = platform_of_id(channel)
    for field, ids in {"senders": watch.senders, "run_as": (watch.run_as,)}.items():
        for each in ids:
            if platform_of_id(each) != platform:
                yield f"{key}.{field}: {each!r} is not an id on {platform}, where the channel is."


def platform_of_id(any_id: str) -> str:
    """For the id of a channel, a person or a bot. Only Discord's ids are all digits."""
    return "Discord" if any_id.isdigit() else "Slack"
