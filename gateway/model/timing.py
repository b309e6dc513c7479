"""When a schedule is due. Times are microseconds since the epoch."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo, available_timezones

from gateway.clock import MINUTE, SECOND, as_datetime
from gateway.text import nearest

if TYPE_CHECKING:
    from cronsim import CronSim

_MAX_CRON_CHARS = 200
_LAST_YEAR = 2200
_ZONE_SIMILARITY = 0.75
_ABBREVIATION_CHARS = 5  # at most, as in CHADT
_NAME_A_CITY = "Name the nearest large city that has your time, as in Europe/Berlin."
_FIELDS = "minute, hour, day of month, month and day of week"
_EXAMPLE = "`0 8 * * 1-5` is 08:00 from Monday to Friday"
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True, kw_only=True)
class Timing:
    """A cron line in a zone, or one instant. `repeating` and `once` check what they are given."""

    zone: str
    cron: str = ""
    instant: int = 0

    @classmethod
    def repeating(cls, cron: str, zone: str) -> Timing:
        """Raises `ValueError`, with the fix."""
        return cls(zone=zone_named(zone).key, cron=checked_cron(cron))

    @classmethod
    def once(cls, moment: datetime, zone: str, now: int) -> Timing:
        """`moment` has an offset. Raises `ValueError`."""
        if moment.year > _LAST_YEAR:
            raise ValueError(f"That time is too far ahead. The last year is {_LAST_YEAR}.")
        if _instant(moment) <= now:
            raise ValueError("That time has passed.")
        return cls(zone=zone_named(zone).key, instant=_instant(moment))

    @property
    def repeats(self) -> bool:
        return bool(self.cron)

    def next_after(self, after: int) -> int | None:
        if self.repeats:
            return _next_of_cron(self.cron, ZoneInfo(self.zone), after)
        return self.instant if self.instant > after else None

    def next_times(self, after: int, count: int) -> list[int]:
        """Fewer than `count` if it has no more."""
        times: list[int] = []
        while len(times) < count and (due := self.next_after(times[-1] if times else after)):
            times.append(due)
        return times

    def latest_time(self, since: int, until: int) -> int:
        """Its last due time up to `until`. `since` must be one of its due times.

        The search widens backwards from `until`, so it is quick however long ago `since` was.
        """
        reach = MINUTE
        while (start := max(since, until - reach)) > since:
            due = self.next_after(start)
            if due and due <= until:
                break
            reach *= 2
        while (due := self.next_after(start)) and due <= until:
            start = due
        return start

    def shortest_interval(self) -> timedelta | None:
        """The least time between two runs on one day, or a day. None if it does not repeat."""
        if not self.repeats:
            return None
        line = _parse(self.cron, datetime.min)
        times = sorted(60 * hour + minute for hour in line.hours for minute in line.minutes)
        following = [*times[1:], times[0] + 24 * 60]
        return timedelta(minutes=min(b - a for a, b in zip(times, following, strict=True)))

    def in_words(self) -> str:
        """Such as "At 08:00 on Monday through Friday (Europe/Berlin)"."""
        if self.repeats:
            return f"{_parse(self.cron, datetime.min).explain()} ({self.zone})"
        return f"Once, on {self.local_time(self.instant)}"

    def local_time(self, at: int, *, with_zone: bool = True) -> str:
        """Such as "Monday 4 January 2027, 08:00 (Europe/Berlin)"."""
        local = datetime.fromtimestamp(at // SECOND, ZoneInfo(self.zone))
        words = f"{local:%A} {local.day} {local:%B %Y, %H:%M}"
        return f"{words} ({self.zone})" if with_zone else words


def zone_named(name: str) -> ZoneInfo:
    """In any letter case. Raises `ValueError`, with the fix."""
    typed = name.strip().lower().replace(" ", "_")
    if typed == "utc":  # the default, for which no list of zones need be read
        return ZoneInfo("UTC")
    zones = _zones_by_lower_case()
    if typed in zones:
        return ZoneInfo(zones[typed])
    meant = _zone_meant_by(typed)
    fix = f"Did you mean {meant}?" if meant else _NAME_A_CITY
    raise ValueError(f"{name!r} is not a time zone. {fix}")


def _zone_meant_by(typed: str) -> str | None:
    """None for an offset or an abbreviation, where a name that looks alike can be hours away."""
    if any(map(str.isdigit, typed)):  # the sign in Etc/GMT+2 is the opposite of that in GMT+2
        return None
    zones = _zones_by_lower_case()
    cities = {lower.rpartition("/")[2]: zone for lower, zone in zones.items() if "/" in lower}
    if len(typed) <= _ABBREVIATION_CHARS:
        # Rome is a city, but WEST is not Australia/West. The T is for "time".
        return None if typed.endswith("t") else cities.get(typed)
    known = {key: zone for key, zone in (cities | zones).items() if "GMT" not in zone}
    guess = nearest(typed, known, _ZONE_SIMILARITY)
    return known[guess] if guess else None


@cache
def _zones_by_lower_case() -> dict[str, str]:
    return {zone.lower(): zone for zone in sorted(available_timezones() - {"localtime"})}


def checked_cron(text: str) -> str:
    """Returns it as five fields. Raises `ValueError`, with the fix."""
    from cronsim import CronSimError

    if len(text) > _MAX_CRON_CHARS:
        raise ValueError(f"A cron line has at most {_MAX_CRON_CHARS} characters.")
    fields = _NICKNAMES.get(text.strip().lower(), text).split()
    line = " ".join(fields)
    if line.startswith("@"):
        raise ValueError(f"{line!r} is not a cron line. These are: {', '.join(_NICKNAMES)}.")
    if len(fields) != 5:
        extra = " There is none for seconds or years." if len(fields) > 5 else ""
        raise ValueError(
            f"A cron line has five fields, and {line!r} has {len(fields)}. "
            f"They are {_FIELDS}: {_EXAMPLE}.{extra}"
        )
    try:
        first = next(_parse(line, datetime(2000, 1, 1)), None)
    except CronSimError as error:
        field = str(error).removeprefix("Bad ").replace("-", " ")
        raise ValueError(
            f"The {field} in {line!r} is not possible. The fields are {_FIELDS}: {_EXAMPLE}."
        ) from None
    if first is None:
        raise ValueError(f"{line!r} is never due, since no date has that day, month and weekday.")
    return line


def _parse(line: str, after: datetime) -> CronSim:
    from cronsim import CronSim  # only a daemon that has schedules loads it

    return CronSim(line, after)


def _next_of_cron(line: str, zone: ZoneInfo, after: int) -> int | None:
    """The next due time, with changes of daylight saving time handled here.

    Given a zone, cronsim skips some runs when the clocks change and doubles others, so it is asked
    only for wall-clock times. A time that the clocks jump over runs late by the length of the jump.
    A time that they show twice runs the first time, or both times if the line is for every hour.
    """
    start = as_datetime(after)
    readings = _parse(line, start.replace(tzinfo=None) + min(_offsets_around(start, zone)))
    is_hourly = len(readings.hours) == 24
    earliest: int | None = None
    last_reading = datetime.max  # around a change, a later reading can be an earlier instant
    for reading in readings:
        if reading > last_reading:
            break
        first, second = (_instant(reading.replace(tzinfo=zone, fold=fold)) for fold in (0, 1))
        for due in (first, second) if is_hourly and second > first else (first,):
            if due > after and (earliest is None or due < earliest):
                earliest = due
                moment = as_datetime(due)
                last_reading = moment.replace(tzinfo=None) + max(_offsets_around(moment, zone))
    return earliest


def _offsets_around(moment: datetime, zone: ZoneInfo) -> list[timedelta]:
    nearby = (moment + timedelta(hours=hours) for hours in (-3, 0, 3))
    return [each.astimezone(zone).utcoffset() or timedelta() for each in nearby]


def _instant(moment: datetime) -> int:
    return int(moment.timestamp()) * SECOND
