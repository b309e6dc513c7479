"""Reads the options that the reports share: --since, --until, --json and --csv."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum, auto

from gateway.settings import SettingsError

_AGE = re.compile(r"(?P<count>\d+) ?(?P<unit>[mhdw])")
_AGE_UNITS = {
    "m": timedelta(minutes=1),
    "h": timedelta(hours=1),
    "d": timedelta(days=1),
    "w": timedelta(weeks=1),
}
_EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST = datetime(9999, 1, 1, tzinfo=UTC)
_TIME_FORMS = "2026-01-31, 2026-01-31T14:00, or an age such as 12h or 7d"


class ReportFormat(Enum):
    TABLE = auto()
    JSON = auto()
    CSV = auto()

    @classmethod
    def from_flags(cls, as_json: bool, as_csv: bool) -> ReportFormat:
        if as_json and as_csv:
            raise SettingsError("Give --json or --csv, not both.")
        if as_json:
            return cls.JSON
        if as_csv:
            return cls.CSV
        return cls.TABLE


@dataclass(frozen=True)
class Period:
    """A span of time in UTC. Both ends belong to it."""

    start: datetime
    end: datetime

    @classmethod
    def from_options(cls, since: str, until: str) -> Period:
        """An empty option leaves that end open."""
        since = since.strip()
        until = until.strip()
        start = _read_time("--since", since) if since else _EARLIEST
        end = _read_time("--until", until, end_of_day=True) if until else _LATEST
        return cls(start, end)


def _read_time(option: str, text: str, *, end_of_day: bool = False) -> datetime:
    """With `end_of_day`, a date that has no time means its last moment and not its first."""
    try:
        if age := _AGE.fullmatch(text.lower()):
            return datetime.now(UTC) - int(age["count"]) * _AGE_UNITS[age["unit"]]
        moment = datetime.fromisoformat(text)
        is_only_a_date = len(text) <= len("2026-01-31")
        if is_only_a_date and end_of_day:
            moment += timedelta(days=1, microseconds=-1)
        if moment.tzinfo is None:
            return moment.replace(tzinfo=UTC)
        return moment.astimezone(UTC)
    except (ValueError, OverflowError):
        problem = f"{option}: cannot read {text!r} as a time. Write {_TIME_FORMS}."
        raise SettingsError(problem) from None
