"""Waits out each rate limit once, for all requests that it applies to."""

from __future__ import annotations

import asyncio
import heapq
import itertools
import math
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar

import structlog

from gateway.hub.context import HubContext
from gateway.model.chat import Place
from gateway.model.chat_errors import RetryLater

_LONGEST_GAP_SECONDS = 1.2  # Slack allows edits, deletions and reads 50 times a minute each
_SLOW_REQUEST_SECONDS = 5.0  # after this the line goes on without waiting for its answer
_NO_TIME_SECONDS = 1e-6  # what rounding may leave of a wait

T = TypeVar("T")
log = structlog.get_logger()

# A method, and where the limit holds.
_Limit = tuple[str, str]


@dataclass(order=True)
class _Ticket:
    position: tuple[float, int]
    called: asyncio.Event = field(default_factory=asyncio.Event, compare=False)
    finished: asyncio.Event = field(default_factory=asyncio.Event, compare=False)


@dataclass
class _Line:
    """The requests that wait for one limit. It exists only while that limit bites."""

    opens_at: float = 0
    gap: float = 0  # between two requests, so that the second does not meet the limit again
    tickets: list[_Ticket] = field(default_factory=list)  # a heap


class RateLimits:
    """Requests go at once until one is told to wait. From then on they go one by one, in order.

    `method` is "send", "upload", "find", "edit" or "delete". Each has limits of its own.
    """

    def __init__(self, context: HubContext) -> None:
        self._tasks = context.tasks
        self._clock = context.clock
        self._lines: dict[_Limit, _Line] = {}
        self._arrivals = itertools.count()
        self._successes: Counter[tuple[str, Place]] = Counter()

    def is_limited(self, method: str, place: Place) -> bool:
        return self._line_for(method, place) is not None

    def successes(self, method: str, channel: Place) -> int:
        """How many such requests have worked in the channel and its threads."""
        return self._successes[method, channel]

    async def call(
        self, method: str, place: Place, request: Callable[[], Awaitable[T]], rank: float = math.inf
    ) -> T:
        """Never raises `RetryLater`. The lowest rank goes first, and then the first to come."""
        position = (rank, next(self._arrivals))
        while True:
            async with self._wait_in_line(method, place, position):
                try:
                    result = await request()
                except RetryLater as error:
                    self._close(method, place, error)
                else:
                    self._successes[method, place.parent] += 1
                    return result

    def _line_for(self, method: str, place: Place) -> _Line | None:
        return self._lines.get((method, place.key)) or self._lines.get(_shared(method, place))

    @asynccontextmanager
    async def _wait_in_line(
        self, method: str, place: Place, position: tuple[float, int]
    ) -> AsyncIterator[None]:
        line = self._line_for(method, place)
        if not line:
            yield
            return
        ticket = _Ticket(position)
        heapq.heappush(line.tickets, ticket)
        try:
            await ticket.called.wait()
            yield
        finally:
            ticket.finished.set()

    def _close(self, method: str, place: Place, error: RetryLater) -> None:
        limit = (method, place.key) if error.of_place_alone else _shared(method, place)
        if limit not in self._lines:
            log.info("rate limited", method=method, place=place.key, seconds=error.seconds)
            self._lines[limit] = _Line()
            self._tasks.create_task(self._serve(limit))
        line = self._lines[limit]
        line.opens_at = max(line.opens_at, self._clock.monotonic() + error.seconds)
        line.gap = min(error.seconds, _LONGEST_GAP_SECONDS)

    async def _serve(self, limit: _Limit) -> None:
        line = self._lines[limit]
        while True:
            while (wait := line.opens_at - self._clock.monotonic()) > _NO_TIME_SECONDS:
                await self._clock.sleep(wait)
            if not line.tickets:
                del self._lines[limit]
                return
            ticket = heapq.heappop(line.tickets)
            if ticket.finished.is_set():  # its caller has given up, so it needs no gap
                continue
            ticket.called.set()
            with suppress(TimeoutError):
                async with self._clock.timeout(_SLOW_REQUEST_SECONDS):
                    await ticket.finished.wait()
            line.opens_at = max(line.opens_at, self._clock.monotonic() + line.gap)


def _shared(method: str, place: Place) -> _Limit:
    """Slack counts posts for each channel, and all else for each method in the whole workspace."""
    if method == "send":
        return method, f"all of {place.parent.key}"
    return method, f"all of {place.platform}"
