"""Reads the time of a single run as an agent writes it, knowing neither the date nor the zone."""

from __future__ import annotations

import re
from datetime import UTC, datetime, time, timedelta

from gateway.clock import SECOND
from gateway.hub.tools.moments import length_of

_DAY_AND_TIME = re.compile(r"(?:(?P<day>[a-z]+) )?(?P<hour>\d{1,2}):(?P<minute>\d\d)")
_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d.*")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

FORMS = "`20m`, `1d2h`, `15:00`, `tomorrow 09:00`, `friday 09:00` or `2031-03-01 09:00`"


def moment_of(written: str, now: datetime) -> datetime:
    """`now` is in the zone that is meant. Raises `ValueError`, with the fix."""
    text = " ".join(written.lower().split())
    try:
        moment = _read(text, now)
    except (ValueError, OverflowError):
        moment = None
    if not moment:
        raise ValueError(f"`at` is not a time that I can read. Write one such as {FORMS}.")
    return moment


def _read(text: str, now: datetime) -> datetime | None:
    if (delay := length_of(text.removeprefix("in "))) is not None:
        return now.astimezone(UTC) + timedelta(seconds=delay // SECOND)
    if match := _DAY_AND_TIME.fullmatch(text):
        clock_time = time(int(match["hour"]), int(match["minute"]))
        return _on_day(match["day"] or "", datetime.combine(now, clock_time, now.tzinfo), now)
    if _DATE_AND_TIME.fullmatch(text):
        moment = datetime.fromisoformat(text.upper())
        return moment.replace(tzinfo=moment.tzinfo or now.tzinfo).astimezone(UTC)
    return None


def _on_day(day: str, today: datetime, now: datetime) -> datetime | None:
    """`today` has the time of day. With no day, or a weekday, it is the next such time."""
    has_passed = today.timestamp() <= now.timestamp()
    weekday = next((n for n, name in enumerate(_WEEKDAYS) if day in (name, name[:3])), None)
    if weekday is not None:
        days = (weekday - now.weekday()) % 7 or (7 if has_passed else 0)
    elif day in ("today", "tomorrow"):
        days = 1 if day == "tomorrow" else 0
    elif not day:
        days = 1 if has_passed else 0
    else:
        return None
    return (today + timedelta(days=days)).astimezone(UTC)
