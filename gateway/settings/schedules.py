"""The `schedules` in CONFIG_FILE."""

from __future__ import annotations

import re
from typing import Annotated

from pydantic import AfterValidator

from backends.types import Access
from gateway.model.schedule import MAX_SCHEDULES, checked_prompt
from gateway.model.timing import checked_cron
from gateway.settings import types
from gateway.settings.section import Section

_NAME = re.compile(r"[^\W_][\w.-]{0,63}")


class ScheduleSection(Section):
    cron: Annotated[str, AfterValidator(checked_cron)]
    timezone: types.TimeZone | None = None  # None: TIMEZONE
    channel: types.ChannelId
    repository: str | None = None  # None: whichever a new thread in the channel would get
    prompt: Annotated[str, AfterValidator(checked_prompt)]
    run_as: types.PersonId
    access: types.AccessLevel = Access.READ_ONLY


def _name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} is not a schedule's name. Use up to 64 letters, digits, dots, dashes and "
            "underscores, and begin with a letter or a digit."
        )
    return name


def _within_limit(sections: dict[str, ScheduleSection]) -> dict[str, ScheduleSection]:
    if len(sections) > MAX_SCHEDULES:
        raise ValueError(f"has {len(sections):,} entries, and the limit is {MAX_SCHEDULES:,}.")
    return sections


Schedules = Annotated[
    dict[Annotated[str, AfterValidator(_name)], ScheduleSection], AfterValidator(_within_limit)
]
