"""Tells a passing failure of a model's server from one that is not worth sitting out."""

from __future__ import annotations

import asyncio

from backends.types import ErrorKind, Retrying
from gateway.host.interrupt import Interrupt

OUTAGES = {
    ErrorKind.AUTH: "is not logged in",
    ErrorKind.RATE_LIMIT: "is rate limited or out of quota",
    ErrorKind.UNAVAILABLE: "cannot reach its model",
}
# A server is down after this many failures in a row, or two and then this long without a sign.
_DOWN_AFTER = 3
_DOWN_SECONDS = 5


class Outage:
    def __init__(self) -> None:
        self.declared = Interrupt()
        self.last: Retrying | None = None
        self._failures = 0
        self._timer: asyncio.TimerHandle | None = None

    def add(self, event: Retrying) -> None:
        self.last = event
        self._failures += 1
        if event.kind is not ErrorKind.UNAVAILABLE or self._failures >= _DOWN_AFTER:
            self.declared.fire()
        elif self._failures > 1:
            self._timer = asyncio.get_running_loop().call_later(_DOWN_SECONDS, self.declared.fire)

    def clear(self) -> None:
        self._failures = 0
        if self._timer:
            self._timer.cancel()
