"""What an agent gives to the tool `schedule`. Descriptions and errors are written for the model."""

from __future__ import annotations

from datetime import datetime, timedelta
from enum import StrEnum
from typing import TypeVar

from pydantic import Field

from backends.text import well_formed
from backends.tools.arguments import Arguments
from backends.types import Access
from gateway.clock import SECOND
from gateway.hub.tools.local_times import FORMS, moment_of
from gateway.model.schedule import (
    MAX_PROMPT_CHARS_FROM_CHAT,
    NewSchedule,
    ScheduleKind,
    checked_prompt,
)
from gateway.model.timing import Timing, zone_named
from gateway.model.turn import Turn

SHORTEST_INTERVAL_MINUTES = 5

_Choice = TypeVar("_Choice", bound=StrEnum)


class ScheduleArguments(Arguments):
    kind: str = Field(description="`reminder`: `text` is posted to them. `task`: an agent does it.")
    text: str = Field(
        description="A task's must stand alone: its agent knows nothing of this chat."
    )
    at: str = Field(default="", description=f"Such as {FORMS}.")
    cron: str = Field(default="", description="Five fields, such as `0 9 * * 1-5`.")
    timezone: str = Field(default="", description="Only if they name one. Such as `Asia/Tokyo`.")
    access: str = Field(
        default="",
        description="`ask`, `auto` or `full`, only if they want a task to change things.",
    )


def read_schedule(arguments: ScheduleArguments, turn: Turn, zone: str, now: int) -> NewSchedule:
    """As the agent wants it, before any limit of the place. Raises `ValueError`, with the fix."""
    kind = _one_of(ScheduleKind, "kind", arguments.kind)
    is_task = kind is ScheduleKind.TASK
    text = well_formed(arguments.text).replace("\r\n", "\n")
    return NewSchedule(
        kind=kind,
        owner=turn.requester,
        place=turn.place.parent if is_task else turn.place,
        prompt=checked_prompt(text, MAX_PROMPT_CHARS_FROM_CHAT),
        timing=_timing(arguments.at.strip(), arguments.cron.strip(), zone, now),
        access=access_asked_for(arguments) if is_task else Access.READ_ONLY,
    )


def access_asked_for(arguments: ScheduleArguments) -> Access:
    return _one_of(Access, "access", arguments.access or Access.READ_ONLY)


def _one_of(choices: type[_Choice], name: str, written: str) -> _Choice:
    try:
        return choices(written.strip().lower().replace("_", "-"))
    except ValueError:
        raise ValueError(f"`{name}` must be one of: {', '.join(choices)}.") from None


def _timing(at: str, cron: str, zone: str, now: int) -> Timing:
    if bool(at) == bool(cron):
        raise ValueError("Give either `at`, for once, or `cron`, to repeat.")
    if at:
        local_now = datetime.fromtimestamp(now // SECOND, zone_named(zone))
        return Timing.once(moment_of(at, local_now), zone, now)
    timing = Timing.repeating(cron, zone)
    interval = timing.shortest_interval()
    if interval and interval < timedelta(minutes=SHORTEST_INTERVAL_MINUTES):
        raise ValueError(f"Its runs must be at least {SHORTEST_INTERVAL_MINUTES} minutes apart.")
    return timing
