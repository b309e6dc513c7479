"""One round of catching up. A sweep reads one channel or thread, and a round sweeps each once."""

from __future__ import annotations

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable, Set
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import structlog

from gateway.hub.context import HubContext
from gateway.hub.intake.history import HistoryReader, Reading, SweepPace
from gateway.model.chat import Place
from gateway.model.chat_errors import ChatError, Refused
from gateway.model.trouble import TroubleKind
from gateway.store import cursors
from gateway.store.cursors import Step
from gateway.store.errors import StoreError

_SECONDS_ALONE = 5  # a step that takes longer goes on beside the next ones

log = structlog.get_logger()


@dataclass(frozen=True)
class _Line:
    """Steps that wait to be taken, in order, and the pace at which they are."""

    pace: SweepPace
    steps: deque[Step] = field(default_factory=deque)


class SweepRound:
    """Takes one step at a time, at the platform's pace. A waiting turn's place goes at once.

    Reading a channel takes one request, and searching it for threads up to several. So the
    searches wait until every channel has been read.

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
        self._started: dict[Step, asyncio.Task[None]] = {}
        self._unsearched: dict[Place, Reading] = {}  # by channel
        self._stirred_by_channel: defaultdict[Place, list[Place]] = defaultdict(list)

    @property
    def has_begun(self) -> bool:
        return self._begun.is_set()

    async def run(self) -> None:
        """Cancelling this ends the round, but not the work that waiting turns depend on."""
        threads = list(filter(self._covers, await self._history.known_threads()))
        channel_steps = await self._history.channel_steps()
        stirred = await self._history.stirred_threads()
        self._channels.steps.extend(step for step in channel_steps if self._covers(step.place))
        self._other_threads.steps.extend(map(Step, threads))
        self.places.update(threads, (step.place for step in self._channels.steps))
        self._add_stirred(filter(self._covers, stirred))
        self._context.tasks.create_task(self._add_new_channels())
        self._begun.set()
        await self._channels_listed.wait()

        by_urgency = (self._channels, self._stirred_threads, self._other_threads)
        while True:
            if lines := [line for line in by_urgency if line.steps]:
                # Two lines share a pace, so each pace is read once, for them to tie.
                waits = {line.pace: line.pace.seconds_to_wait() for line in lines}
                await self._advance(min(lines, key=lambda line: waits[line.pace]))
            elif under_way := self._unfinished(self._started):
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
            self._stirred_threads.steps.append(Step(thread))
            self._stirred_by_channel[thread.parent].append(thread)

    async def _add_new_channels(self) -> None:
        unknown = self._history.unknown_channels
        if self._covers(unknown):
            async with self._failing_alone(unknown, "list the channels"):
                new = await self._history.find_new_channels(self.places)
                self.places.update(new)
                self._channels.steps.extendleft(map(Step, new))
                self._channels.steps.extend(Step(place, is_search=True) for place in new)
            await self._clear_trouble_unless_failed(unknown)
        self._channels_listed.set()

    async def _advance(self, line: _Line) -> None:
        """Take the line's first step, or wait until the pace allows that."""
        step = line.steps[0]
        if step in self._started:
            line.steps.popleft()
        elif seconds := line.pace.seconds_to_wait():
            await self._context.clock.sleep(seconds)
        else:
            if Step(step.place) not in self._started:
                step = Step(step.place)  # even a search that an earlier round left needs a reading
            with suppress(TimeoutError):
                async with self._context.clock.timeout(_SECONDS_ALONE):
                    await self._take([step])

    async def _sweep_now(self, wanted: list[Place]) -> None:
        """Returns when those that belong to this round have been swept."""
        places = [place for place in wanted if place in self.places]
        searches = [Step(place, is_search=True) for place in places if not place.thread]
        await self._take([*map(Step, places), *searches])

    async def _take(self, steps: list[Step]) -> None:
        """Start those that have not been started, and wait for them all."""
        for step in steps:
            if step not in self._started:
                work = self._search(step.place) if step.is_search else self._read(step.place)
                self._started[step] = self._context.tasks.create_task(work)
        if unfinished := self._unfinished(steps):
            await asyncio.wait(unfinished)

    def _unfinished(self, steps: Iterable[Step]) -> list[asyncio.Task[None]]:
        return [self._started[step] for step in steps if not self._started[step].done()]

    async def _read(self, place: Place) -> None:
        async with self._failing_alone(place, "read its history"):
            reading = await self._history.read(place)
            if place.thread:
                await self._history.move_cursor(reading)
            else:
                self._unsearched[place] = reading
        if place in self._unsearched:
            await self._context.db.write(cursors.mark_unsearched, place, self._started_at)
        else:
            await self._end_sweep(place)

    async def _search(self, channel: Place) -> None:
        await self._take([Step(channel)])
        reading = self._unsearched.pop(channel, None)
        if reading is None:
            return  # it could not be read, which has ended its sweep
        async with self._failing_alone(channel, "read its history"):
            await self._history.move_cursor(reading, found=await self._history.search(reading))
            # Not only those just found: an earlier sweep may have moved the cursor past others.
            self._add_stirred(await self._history.stirred_threads(channel.channel))
        await self._end_sweep(channel)

    async def _end_sweep(self, place: Place) -> None:
        await self._clear_trouble_unless_failed(place)
        # Also after a failure, or the places that always fail would always come first.
        await self._context.db.write(cursors.mark_swept, place, self._started_at)

    @asynccontextmanager
    async def _failing_alone(self, place: Place, action: str) -> AsyncIterator[None]:
        """The border around one place. A fault that may pass is its trouble, and is retried."""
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
            await self._context.troubles.report(TroubleKind.CATCH_UP, place.key, detail)

    async def _clear_trouble_unless_failed(self, place: Place) -> None:
        if place not in self.to_retry:
            await self._context.troubles.clear(TroubleKind.CATCH_UP, place.key)
