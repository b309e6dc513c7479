"""Reads from an error's text when a usage limit resets. Most CLIs say that only in prose."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_UNITS = {"d": "days", "h": "hours", "m": "minutes", "s": "seconds"}
_JUST_PASSED = timedelta(minutes=2)  # a time is given to the minute, and takes a while to reach us

# As written by `reset_notice`, by the direct backends for the wait that an API asks for, and by
# Anthropic for a monthly limit.
_IN_UTC = re.compile(
    r"(?:resets at|until|regain access on) (\d{4}-\d\d-\d\d)(?: at)? (\d\d:\d\d(?::\d\d)?) UTC"
)
# In the JSON that Copilot and Gemini pass on, and from older versions of Claude Code.
_UNIX_TIME = re.compile(r'(?:"resets_at": ?|limit reached\|)(\d{10})\b')
_DAY = rf"(?:(?P<month>{'|'.join(_MONTHS)}) (?P<day>\d\d?)\w*,?(?: (?P<year>\d{{4}}),?)?(?: at)? )?"
_HOUR = r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>[ap]m)"
# Claude Code names the zone: "resets Mar 3, 1am (Europe/Paris)".
_WITH_ZONE = re.compile(rf"resets (?:at )?{_DAY}{_HOUR} \(?(?P<zone>UTC|\w+/[\w/+-]+)", re.I)
# Codex uses this machine's time zone: "try again at Sep 6th, 2026 12:28 AM".
_LOCAL = re.compile(rf"try again at {_DAY}{_HOUR}", re.I)
_AMOUNT = r"(\d{1,9}(?:\.\d+)?) ?(days?|hours?|minutes?|min|seconds?|[dhms])(?![a-z])"
_WAIT = re.compile(
    rf"(?:resets?|try again|retry|next attempt) (?:in|after) ((?:{_AMOUNT}(?:,? |, and | and )?)+)",
    re.I,
)


def reset_time(error: str, now: datetime) -> datetime | None:
    """When the limit resets. None if the text does not say, or names a time that has passed."""
    for read in (_in_utc, _unix_time, _on_the_clock, _after_a_wait):
        with suppress(ValueError, LookupError, OverflowError, OSError):  # no such day, or zone
            moment = read(error, now)
            if moment and moment > now - _JUST_PASSED:
                return moment.astimezone(UTC)
    return None


def _in_utc(error: str, now: datetime) -> datetime | None:
    found = _IN_UTC.search(error)
    return datetime.fromisoformat(f"{found[1]}T{found[2]}Z") if found else None


def _unix_time(error: str, now: datetime) -> datetime | None:
    found = _UNIX_TIME.search(error)
    return datetime.fromtimestamp(int(found[1]), UTC) if found else None


def _on_the_clock(error: str, now: datetime) -> datetime | None:
    """Reads a time of day. If the text gives no day or no year, the next such time is meant."""
    if found := _WITH_ZONE.search(error):
        today = now.astimezone(ZoneInfo(found["zone"]))
    elif found := _LOCAL.search(error):
        today = now.astimezone().replace(tzinfo=None)  # so that summer time is looked up anew
    else:
        return None
    hour = int(found["hour"]) % 12 + (12 if found["half"].lower() == "pm" else 0)
    moment = today.replace(hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0)
    if found["month"]:
        month = _MONTHS.index(found["month"].lower()) + 1
        year = int(found["year"] or today.year + (month < today.month))
        moment = moment.replace(year=year, month=month, day=int(found["day"]))
    elif moment < today - _JUST_PASSED:
        moment += timedelta(days=1)
    return moment.astimezone(UTC)


def _after_a_wait(error: str, now: datetime) -> datetime | None:
    found = _WAIT.search(error)
    if not found:
        return None
    amounts = re.findall(_AMOUNT, found[1].lower())
    return now + timedelta(**{_UNITS[unit[0]]: float(number) for number, unit in amounts})
