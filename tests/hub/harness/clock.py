"""Time that passes only when a test says so."""

import asyncio
import heapq
import itertools
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from tests.hub.harness.seams import Clock

MINUTE, HOUR, DAY = 60, 3600, 24 * 3600
START = datetime(2030, 1, 15, 12, tzinfo=UTC)


class ManualClock(Clock):
    def __init__(self):
        self.work_on_threads = set()  # futures; `settle` waits for them
        self._elapsed = 0  # microseconds
        self._readings = itertools.count()
        self._sleepers = []  # a heap of (when, order of arrival, future)
        self._arrivals = itertools.count()

    def now(self):
        """Each reading is a microsecond later, so what happens later has a later time."""
        return int(START.timestamp()) * 10**6 + self._elapsed + next(self._readings)

    def monotonic(self):
        return self._elapsed / 1e6

    async def sleep(self, seconds):
        await self._alarm(seconds)

    @asynccontextmanager
    async def timeout(self, seconds):
        def expire(alarm):
            if not alarm.cancelled() and inside:
                timeout.reschedule(0)

        async with asyncio.timeout(None) as timeout:
            inside = True
            alarm = self._alarm(seconds)
            alarm.add_done_callback(expire)
            try:
                yield
            finally:
                inside = False
                alarm.cancel()

    def _alarm(self, seconds):
        alarm = asyncio.get_running_loop().create_future()
        if seconds <= 0:
            alarm.set_result(None)
        else:
            when = self._elapsed + max(1, round(seconds * 1e6))
            heapq.heappush(self._sleepers, (when, next(self._arrivals), alarm))
        return alarm

    async def settle(self):
        """Return when every task waits for the test, or for time to pass."""
        loop = asyncio.get_running_loop()
        while True:
            await asyncio.sleep(0)
            if loop._ready:  # asyncio has no public way to ask whether anything can run
                continue
            if not self.work_on_threads:
                return
            await asyncio.wait(self.work_on_threads)

    async def advance(self, seconds):
        """Wake each sleeper at its own time, and let the hub settle before the next."""
        end = self._elapsed + round(seconds * 1e6)
        await self.settle()
        while self._sleepers and self._sleepers[0][0] <= end:
            when, _, alarm = heapq.heappop(self._sleepers)
            self._elapsed = max(self._elapsed, when)
            if not alarm.done():
                alarm.set_result(None)
                await self.settle()
        self._elapsed = end

    async def leap(self, seconds):
        """For hours and days: the time passes at once, so a loop that polls wakes only once."""
        await self.settle()
        self._elapsed += round(seconds * 1e6)
        await self.advance(0)
