"""One round of catching up. A sweep reads one channel or thread, and a round sweeps each once."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Iterable, Set
from contextlib import suppress
from dataclasses import dataclass, field

import structlog

from gateway.hub.context import HubContext
from gateway.hub.intake.history import HistoryReader, SweepPace
from gateway.model.chat import ChatError, Place, Refused

_PATIENCE_SECONDS = 90  # then a turn stops waiting for history that will not come

log = structlog.get_logger()


@dataclass(frozen=True)
class _Line:
    """Places that wait for their sweep, in order, and the pace at which they get it."""

    pace: SweepPace
    places: deque[Place] = field(default_factory=deque)


class SweepRound:
    """Sweeps one place at a time, at the platform's pace. A waiting turn's place goes at once."""

    def __init__(
        self, context: HubContext, history: HistoryReader, only: Set[Place] | None
    ) -> None:
        """`only` limits the round to the places that an earlier one could not read."""
        self._context = context
        self._history = history
        self._only = only
        self.places: set[Place] = set()  # all that this round covers, swept or not
        self.to_retry: set[Place] = set()

        self._begun = asyncio.Event()  # `places` has all that the database knows
        self._channels_listed = asyncio.Event()  # and now also those that the platform listed
        self._channels = _Line(history.channel_pace)
        self._threads = _Line(history.thread_pace)
        self._sweeps: dict[Place, asyncio.Task[None]] = {}  # those that have started
        self._active_threads: dict[Place, list[Place]] = {}  # by swept channel

    @property
    def has_begun(self) -> bool:
        return self._begun.is_set()

    async def run(self) -> None:
        """Cancelling this ends the round, but not the work that waiting turns depend on."""
        for place in await self._history.known_places():
            if self._covers(place):
                self.places.add(place)
                line = self._threads if place.thread else self._channels
                line.places.append(place)
        self._context.tasks.create_task(self._add_new_channels())
        self._begun.set()
        await self._channels_listed.wait()

        while True:
            lines = [line for line in (self._channels, self._threads) if line.places]
            if lines:
                await self._advance(min(lines, key=lambda line: line.pace.seconds_to_wait()))
            elif hurried := self._unfinished_sweeps(self._sweeps):
                await asyncio.wait(hurried)  # these may still find threads
            else:
                return

    async def hurry(self, place: Place, *, whole_channel: bool) -> None:
        """Sweep what a waiting turn depends on, ahead of all else and whatever the pace."""
        await self._begun.wait()
        channel = place.parent
        with suppress(TimeoutError):
            async with self._context.clock.timeout(_PATIENCE_SECONDS):
                if channel not in self.places:
                    await self._channels_listed.wait()
                # A thread that is new to us is found by its channel's sweep.
                if whole_channel or place not in self.places:
                    await self._sweep_now([channel])
                threads = self._active_threads.get(channel, []) if whole_channel else []
                await self._sweep_now([place, *threads])

    def _covers(self, place: Place) -> bool:
        return self._only is None or place in self._only

    async def _add_new_channels(self) -> None:
        unknown = self._history.unknown_channels
        try:
            if self._covers(unknown):
                new = await self._history.find_new_channels(self.places)
                self.places.update(new)
                self._channels.places.extendleft(new)
        except ChatError as error:
            log.warning("cannot list channels", platform=unknown.platform, error=str(error))
            self._retry_unless_refused(unknown, error)
        finally:
            self._channels_listed.set()

    async def _advance(self, line: _Line) -> None:
        """Sweep the line's first place, or wait until the pace allows that."""
        if line.places[0] in self._sweeps:  # a waiting turn has hurried it
            line.places.popleft()
        elif seconds := line.pace.seconds_to_wait():
            await self._context.clock.sleep(seconds)
        else:
            line.pace.count_one()
            await self._sweep_now([line.places.popleft()])

    async def _sweep_now(self, wanted: list[Place]) -> None:
        """Returns when those that belong to this round have been swept."""
        places = [place for place in wanted if place in self.places]
        for place in places:
            if place not in self._sweeps:
                self._sweeps[place] = self._context.tasks.create_task(self._sweep(place))
        if unfinished := self._unfinished_sweeps(places):
            await asyncio.wait(unfinished)

    def _unfinished_sweeps(self, places: Iterable[Place]) -> list[asyncio.Task[None]]:
        return [self._sweeps[place] for place in places if not self._sweeps[place].done()]

    async def _sweep(self, place: Place) -> None:
        try:
            threads = await self._history.sweep(place)
        except ChatError as error:
            log.warning("cannot catch up", place=place.key, error=str(error))
            self._retry_unless_refused(place, error)
            return
        self._active_threads[place] = threads
        self.places.update(threads)
        self._threads.places.extendleft(reversed(threads))  # to the front, in their own order

    def _retry_unless_refused(self, place: Place, error: ChatError) -> None:
        if not isinstance(error, Refused):
            self.to_retry.add(place)
