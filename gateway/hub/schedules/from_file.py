"""The schedules that CONFIG_FILE asks for."""

from __future__ import annotations

from gateway.hub.context import HubContext
from gateway.model.schedule import NewSchedule
from gateway.model.timing import Timing


def schedules_in_file(context: HubContext) -> list[NewSchedule]:
    settings = context.settings
    return [
        NewSchedule(
            name=name,
            owner=section.run_as,
            place=channel,
            repository=settings.repository_named(section.repository or "") or "",
            prompt=section.prompt,
            timing=Timing(cron=section.cron, zone=section.timezone or settings.timezone),
            access=section.access,
        )
        for name, section in settings.schedules().items()
        if (channel := context.channel_named(section.channel))
    ]
