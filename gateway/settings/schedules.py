"""The `schedules` in CONFIG_FILE."""

from __future__ import annotations

from backends.types import Access
from gateway.settings import types
from gateway.settings.section import Section


class ScheduleSection(Section):
    cron: str
    timezone: types.TimeZone | None = None
    channel: types.ChannelId
    prompt: str
    run_as: str
    access: types.AccessLevel = Access.READ_ONLY
