"""Times as a model writes them, and as it is told them. It knows neither the time nor the zone."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from backends.tools.calls import ToolError
from gateway.clock import DAY, HOUR, MINUTE, SECOND
from gateway.text import one_line

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNITS = {
    name: length
    for names, length in (
        ("s sec second", SECOND),
        ("m min minute", MINUTE),
        ("h hr hour", HOUR),
        ("d day", DAY),
        ("w week", 7 * DAY),
    )
    for name in names.split()
}
_AMOUNT = re.compile(rf"([0-9]{{1,6}}(?:\.[0-9]{{1,3}})?) ?({'|'.join(_UNITS)})s?(?![a-z]) ?")
_DURATION = re.compile(rf"(?:{_AMOUNT.pattern}){{1,5}}")


def length_of(text: str) -> int | None:
    """Of a duration in lower case, such as `90m` or `1 day 2 hours`. None if it is none."""
    if not _DURATION.fullmatch(text):
        return None
    return sum(int(float(number) * _UNITS[unit]) for number, unit in _AMOUNT.findall(text))


@dataclass(frozen=True)
class Moments:
    """Each time is in the unit of `Clock.now`."""

    now: int
    zone: ZoneInfo

    def parse(self, argument: str, text: str) -> int:
        """A duration means that long ago. A time before 1970 counts as 0. Raises `ToolError`."""
        text = text.strip()
        if (length := length_of(text.lower().removesuffix("ago"))) is not None:
            at = self.now - length
        elif text.lower() == "now":
            at = self.now
        else:
            at = self._parse_iso(argument, text)
        return max(at, 0)

    def shown(self, at: int) -> str:
        return f"{self._local(at):%a %Y-%m-%d %H:%M}"

    def exact(self, at: int) -> str:
        """As `parse` reads it."""
        return self._local(at).isoformat()

    def _parse_iso(self, argument: str, text: str) -> int:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise ToolError(
                f"`{argument}` is {one_line(text, 60)!r}, which is not a time. Write how long ago, "
                f"such as 90m, 2h or 3d, or a time such as {self._local(self.now):%Y-%m-%dT%H:%M}, "
                f"which is now in {self.zone.key}."
            ) from None
        return (moment.replace(tzinfo=moment.tzinfo or self.zone) - _EPOCH) // _MICROSECOND

    def _local(self, at: int) -> datetime:
        return (_EPOCH + at * _MICROSECOND).astimezone(self.zone)
