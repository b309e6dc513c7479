"""The units of time, and the clock that the hub and the store read."""

from __future__ import annotations

import asyncio
import time
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime

DAY_SECONDS = 24 * 60 * 60

# In the unit of `Clock.now`, of a message's time, and of every time in the database.
MILLISECOND = 1000
SECOND = 1000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = DAY_SECONDS * SECOND


def as_datetime(moment: int) -> datetime:
    """A time of `Clock.now`, in UTC and to the second."""
    return datetime.fromtimestamp(moment // SECOND, UTC)


class Clock:
    """The real clock. Tests replace it, so that they can let a day pass at once."""

    def now(self) -> int:
        """Microseconds since the epoch. Also called on the database's thread."""
        return time.time_ns() // 1000

    def monotonic(self) -> float:
        """Seconds that never run backwards."""
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def timeout(self, seconds: float) -> AbstractAsyncContextManager[object]:
        """Cancels the block when the time is up, and raises `TimeoutError`."""
        return asyncio.timeout(seconds)


REAL_CLOCK = Clock()
