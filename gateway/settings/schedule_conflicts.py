"""Finds the schedules that are valid alone, but cannot work with the other settings."""

from __future__ import annotations

from collections.abc import Iterator

from backends.types import Access
from gateway.settings.errors import suggest
from gateway.settings.settings import Settings
from gateway.settings.watch_conflicts import missing_token


def schedule_conflicts(settings: Settings, *, serving: bool) -> Iterator[str]:
    has_no_sandbox = settings.sandbox == "off" and not settings.temporal_address
    for name, schedule in settings.schedules().items():
        key = f"CONFIG_FILE: schedules.{name}"
        channel, repository = schedule.channel, schedule.repository
        if schedule.access is Access.AUTO and has_no_sandbox:
            yield f"{key}.access: auto needs a sandbox. Set SANDBOX=bubblewrap, or choose ask."
        if settings.allowed_channels and channel not in settings.allowed_channels:
            yield f"{key}.channel: {channel} is not served. Add it to ALLOWED_CHANNELS."
        if serving and (problem := missing_token(settings, channel)):
            yield f"{key}.channel: {problem}"
        if schedule.run_as.isdigit() != channel.isdigit():  # only Discord's ids are digits alone
            yield f"{key}.run_as: {schedule.run_as!r} is not an id on the channel's platform."
        if repository and not settings.repository_named(repository):
            names = settings.repositories()
            fix = suggest(repository, names) if names else "Add it under repositories."
            yield f"{key}.repository: there is no repository {repository!r}. {fix}"
