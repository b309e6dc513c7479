"""Reads what was written while the daemon could not hear."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

import structlog

from gateway.clock import Clock
from gateway.hub.context import HubContext
from gateway.hub.retry import with_retries
from gateway.model.chat import ChatError, ChatPlatform, Fatal, Message, Place, Refused
from gateway.store import cursors

OVERLAP = 300 * 10**6  # each sweep reads this much again, in case our clock is ahead
ROUTINE_SECONDS = 6 * 3600  # keeps cursors recent on a connection that never drops
RETRY_SECONDS = 60
PATIENCE_SECONDS = 90  # then a turn stops waiting for history that will not come

log = structlog.get_logger()


@dataclass
class _Round:
    """The sweeps that one connect calls for."""

    loaded: asyncio.Event = field(default_factory=asyncio.Event)
    channels: deque[Place] = field(default_factory=deque)  # these two: in the order to sweep
    threads: deque[Place] = field(default_factory=deque)
    sweeps: dict[Place, asyncio.Task[None] | None] = field(default_factory=dict)  # None: to do
    active: dict[Place, list[Place]] = field(default_factory=dict)  # threads, by channel
    listing: asyncio.Task[None] | None = None
    failed: set[Place] = field(default_factory=set)  # and worth trying again
    only: set[Place] | None = None  # None: every known place


class _Pace:
    """Stays under a platform's limit, leaving room for the turns that are waiting."""

    def __init__(self, clock: Clock, per_minute: float) -> None:
        self._clock = clock
        self._recent: deque[float] = deque(maxlen=max(1, int(per_minute)))

    def delay(self) -> float:
        full = len(self._recent) == self._recent.maxlen
        return max(0.0, self._recent[0] + 60 - self._clock.monotonic()) if full else 0.0

    def spend(self) -> None:
        self._recent.append(self._clock.monotonic())


class CatchUp:
    def __init__(
        self,
        core: HubContext,
        platform: ChatPlatform,
        receive: Callable[[Message], Awaitable[None]],
        serves: Callable[[Place], bool],
    ) -> None:
        self._core = core
        self._clock = core.clock
        self._platform = platform
        self._receive = receive
        self._serves = serves
        # None while nothing can be missing, as in a terminal.
        self._round = None if core.console else _Round()
        self._task: asyncio.Task[None] | None = None
        # Threads and channels are read by different methods; a channel takes two calls.
        self._thread_pace = _Pace(core.clock, platform.history_per_minute)
        self._channel_pace = _Pace(core.clock, platform.history_per_minute / 2)

    def connected(self) -> None:
        """Start over, since what was swept may have a new gap."""
        if self._task:
            self._task.cancel()
        if not self._round or self._round.loaded.is_set():
            self._round = _Round()
        self._task = self._core.tasks.create_task(self._keep_up(self._round))

    async def settled(self, place: Place, whole_channel: bool) -> None:
        """Wait until nothing older can turn up here, sweeping it ahead of all others."""
        if not (sweeps := self._round):
            return
        await sweeps.loaded.wait()
        with suppress(TimeoutError):
            async with self._clock.timeout(PATIENCE_SECONDS):
                if place.parent not in sweeps.sweeps and sweeps.listing:
                    await asyncio.wait([sweeps.listing])
                if whole_channel or place not in sweeps.sweeps:
                    await self._wait(sweeps, [place.parent])
                inside = sweeps.active.get(place.parent, []) if whole_channel else []
                await self._wait(sweeps, [place, *inside])

    async def _keep_up(self, sweeps: _Round) -> None:
        while True:
            await self._sweep_all(sweeps)
            self._round = None
            log.info("caught up", platform=self._platform.name, places=len(sweeps.sweeps))
            await self._clock.sleep(RETRY_SECONDS if sweeps.failed else ROUTINE_SECONDS)
            self._round = sweeps = _Round(only=sweeps.failed or None)

    async def _sweep_all(self, sweeps: _Round) -> None:
        await self._load(sweeps)
        sweeps.listing = self._core.tasks.create_task(self._list_channels(sweeps))
        sweeps.loaded.set()
        await asyncio.wait([sweeps.listing])
        lines = ((sweeps.channels, self._channel_pace), (sweeps.threads, self._thread_pace))
        while True:
            if waiting := [line for line in lines if line[0]]:
                queue, pace = min(waiting, key=lambda line: line[1].delay())
                if sweeps.sweeps[queue[0]]:  # a waiting turn has hurried it
                    queue.popleft()
                elif delay := pace.delay():
                    await self._clock.sleep(delay)
                else:
                    pace.spend()
                    await self._wait(sweeps, [queue.popleft()])
            elif hurried := [task for task in sweeps.sweeps.values() if task and not task.done()]:
                await asyncio.wait(hurried)
            else:
                return

    async def _load(self, sweeps: _Round) -> None:
        for place in await self._core.db.read(cursors.known, self._platform.name):
            if self._serves(place) and (sweeps.only is None or place in sweeps.only):
                sweeps.sweeps[place] = None
                (sweeps.threads if place.thread else sweeps.channels).append(place)

    async def _list_channels(self, sweeps: _Round) -> None:
        started, unknown = self._clock.now(), Place(self._platform.name, "")
        if sweeps.only is not None and unknown not in sweeps.only:
            return
        try:
            listed = await with_retries(self._clock, self._platform.channels, attempts=5)
        except Fatal:
            raise
        except ChatError as error:
            log.warning("cannot list channels", platform=self._platform.name, error=str(error))
            if not isinstance(error, Refused):
                sweeps.failed.add(unknown)
            return
        new = [place for place in listed if place not in sweeps.sweeps and self._serves(place)]
        await self._core.db.write(cursors.swept, unknown, started, started - OVERLAP, new)
        sweeps.sweeps.update(dict.fromkeys(new))
        sweeps.channels.extendleft(new)

    async def _wait(self, sweeps: _Round, wanted: list[Place]) -> None:
        tasks = []
        for place in filter(sweeps.sweeps.__contains__, wanted):
            task = sweeps.sweeps[place] or self._core.tasks.create_task(self._sweep(sweeps, place))
            sweeps.sweeps[place] = task
            tasks.append(task)
        if unfinished := [task for task in tasks if not task.done()]:
            await asyncio.wait(unfinished)

    async def _sweep(self, sweeps: _Round, place: Place) -> None:
        try:
            threads = await self._read(place)
        except Fatal:
            raise
        except ChatError as error:
            log.warning("cannot catch up", place=place.key, error=str(error))
            if not isinstance(error, Refused):
                sweeps.failed.add(place)
            return
        sweeps.active[place] = threads
        for thread in threads:
            sweeps.sweeps.setdefault(thread, None)
        sweeps.threads.extendleft(reversed(threads))

    async def _read(self, place: Place) -> list[Place]:
        started = self._clock.now()
        after = reached = await self._core.db.read(cursors.cursor, place)

        async def read_on() -> None:
            nonlocal reached
            # One step back, since two messages can share a time.
            async for message in self._platform.history(place, max(after, reached - 1)):
                await self._receive(message)
                reached = message.at

        await with_retries(self._clock, read_on, attempts=5)
        threads = []
        if not place.thread:
            threads = await with_retries(
                self._clock, lambda: self._platform.active_threads(place, after), attempts=5
            )
        until = max(min(reached - 1, started), started - OVERLAP)
        await self._core.db.write(cursors.swept, place, started, until, threads)
        return threads
