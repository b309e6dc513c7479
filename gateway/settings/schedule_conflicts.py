"""Finds the schedules that are valid alone, but cannot work with the other settings."""

from __future__ import annotations

from collections.abc import Iterator

from gateway.settings.errors import suggest
from gateway.settings.settings import Settings
from gateway.settings.watch_conflicts import missing_sandbox, missing_token, platform_of_id


def schedule_conflicts(settings: Settings, *, serving: bool) -> Iterator[str]:
    for name, schedule in settings.schedules().items():
        key = f"CONFIG_FILE: schedules.{name}"
        channel, repository = schedule.channel, schedule.repository
        if problem := missing_sandbox(settings, schedule.access):
            yield f"{key}.access: {problem}"
        if settings.allowed_channels and channel not in settings.allowed_channels:
            yield f"{key}.channel: {channel} is not served. Add it to ALLOWED_CHANNELS."
        if serving and (problem := missing_token(settings, channel)):
            yield f"{key}.channel: {problem}"
        if platform_of_id(schedule.run_as) != platform_of_id(channel):
            yield f"{key}.run_as: {schedule.run_as!r} is not an id on the channel's platform."
        if repository and not settings.repository_named(repository):
            names = settings.repositories()
            fix = suggest(repository, names) if names else "Add it under repositories."
            yield f"{key}.repository: there is no repository {repository!r}. {fix}"
