"""One round of catching up. A sweep reads one channel or thread, and a round sweeps each once."""

from __future__ import annotations

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable, Set
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import structlog

from gateway.hub.context import HubContext
from gateway.hub.intake.history import HistoryReader, SweepPace
from gateway.model.chat import Place
from gateway.model.chat_errors import ChatError, Refused
from gateway.model.trouble import TroubleKind
from gateway.store import cursors
from gateway.store.errors import StoreError

_SECONDS_ALONE = 5  # a sweep that takes longer goes on beside the next ones

log = structlog.get_logger()


@dataclass(frozen=True)
class _Line:
    """Places that wait for their sweep, in order, and the pace at which they get it."""

    pace: SweepPace
    places: deque[Place] = field(default_factory=deque)


class SweepRound:
    """Sweeps one place at a time, at the platform's pace. A waiting turn's place goes at once.

    The order is stored, so a round begins with what the one before did not get to.
    """

    def __init__(
        self, context: HubContext, history: HistoryReader, only: Set[Place] | None
    ) -> None:
        """`only` limits the round to the places that an earlier one could not read."""
        self._context = context
        self._history = history
        self._only = only
        self._started_at = context.clock.now()
        self.places: set[Place] = set()  # all that this round covers, swept or not
        self.to_retry: set[Place] = set()

        self._begun = asyncio.Event()  # `places` has all that the database knows
        self._channels_listed = asyncio.Event()  # and now also those that the platform listed
        self._channels = _Line(history.channel_pace)
        self._stirred_threads = _Line(history.thread_pace)
        self._other_threads = _Line(history.thread_pace)
        self._sweeps: dict[Place, asyncio.Task[None]] = {}  # those that have started
        self._stirred_by_channel: defaultdict[Place, list[Place]] = defaultdict(list)

    @property
    def has_begun(self) -> bool:
        return self._begun.is_set()

    async def run(self) -> None:
        """Cancelling this ends the round, but not the work that waiting turns depend on."""
        known = await self._history.known_places()
        stirred = await self._history.stirred_threads()
        for place in filter(self._covers, known):
            self.places.add(place)
            line = self._other_threads if place.thread else self._channels
            line.places.append(place)
        self._add_stirred(filter(self._covers, stirred))
        self._context.tasks.create_task(self._add_new_channels())
        self._begun.set()
        await self._channels_listed.wait()

        by_urgency = (self._channels, self._stirred_threads, self._other_threads)
        while True:
            if lines := [line for line in by_urgency if line.places]:
                # Two lines share a pace, so each pace is read once, for them to tie.
                waits = {line.pace: line.pace.seconds_to_wait() for line in lines}
                await self._advance(min(lines, key=lambda line: waits[line.pace]))
            elif under_way := self._unfinished_sweeps(self._sweeps):
                # These may still find threads.
                await asyncio.wait(under_way, return_when=asyncio.FIRST_COMPLETED)
            else:
                return

    async def hurry(self, place: Place, *, whole_channel: bool) -> None:
        """Sweep what a waiting turn depends on, ahead of all else and whatever the pace."""
        await self.wait_until_begun()
        channel = place.parent
        if channel not in self.places:
            await self._channels_listed.wait()
        # A thread that is new to us is found by its channel's sweep.
        if whole_channel or place not in self.places:
            await self._sweep_now([channel])
        threads = self._stirred_by_channel[channel] if whole_channel else []
        await self._sweep_now([place, *threads])

    async def wait_until_begun(self) -> None:
        await self._begun.wait()

    def _covers(self, place: Place) -> bool:
        return self._only is None or place in self._only

    def _add_stirred(self, threads: Iterable[Place]) -> None:
        for thread in threads:
            self.places.add(thread)
            self._stirred_threads.places.append(thread)
            self._stirred_by_channel[thread.parent].append(thread)

    async def _add_new_channels(self) -> None:
        unknown = self._history.unknown_channels
        if self._covers(unknown):
            async with self._failing_alone(unknown, "list the channels"):
                new = await self._history.find_new_channels(self.places)
                self.places.update(new)
                self._channels.places.extendleft(new)
        self._channels_listed.set()

    async def _advance(self, line: _Line) -> None:
        """Sweep the line's first place, or wait until the pace allows that."""
        if line.places[0] in self._sweeps:  # it was hurried, or is in another line too
            line.places.popleft()
        elif seconds := line.pace.seconds_to_wait():
            await self._context.clock.sleep(seconds)
        else:
            line.pace.count_one()
            with suppress(TimeoutError):
                async with self._context.clock.timeout(_SECONDS_ALONE):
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
        async with self._failing_alone(place, "read its history"):
            self._add_stirred(await self._history.sweep(place))
        # Also after a failure, or the places that always fail would always come first.
        await self._context.db.write(cursors.mark_swept, place, self._started_at)

    @asynccontextmanager
    async def _failing_alone(self, place: Place, action: str) -> AsyncIterator[None]:
        """The border around one place. A fault that may pass is its trouble, and is retried."""
        troubles = self._context.troubles
        try:
            yield
        except StoreError:
            raise
        except Refused as error:  # usually it was deleted, or is not for the bot to see
            log.warning("cannot catch up", place=place.key, error=str(error))
        except Exception as error:
            cause = str(error)
            if not isinstance(error, ChatError):
                log.exception("cannot catch up", place=place.key)
                cause = f"a bug ({type(error).__name__}). The log has more."
            self.to_retry.add(place)
            detail = f"Missed messages wait, since catch-up cannot {action}: {cause}"
            await troubles.report(TroubleKind.CATCH_UP, place.key, detail)
            return
        await troubles.clear(TroubleKind.CATCH_UP, place.key)
