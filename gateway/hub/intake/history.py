"""Reads a platform's history from our cursors, and moves them."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Sequence, Set
from dataclasses import dataclass
from typing import TypeVar

from gateway.clock import MINUTE, SECOND, Clock
from gateway.hub.context import HubContext
from gateway.hub.intake.messages import MessageIntake
from gateway.hub.policy.rights import Rights
from gateway.hub.retry import with_retries
from gateway.model.chat import Place
from gateway.model.platform import ChatPlatform
from gateway.store import cursors
from gateway.store.cursors import Step

_OVERLAP = 5 * MINUTE  # the next sweep reads this much again, in case our clock is ahead
_ATTEMPTS = 5
_STALE_READING = 5 * SECOND  # enough for someone to open a thread and write on in it

T = TypeVar("T")


@dataclass(frozen=True)
class Reading:
    """A place's messages have been taken in, but its cursor has not moved yet."""

    place: Place
    started: int
    old_cursor: int
    new_cursor: int


class SweepPace:
    """Allows a number of steps in any one minute."""

    def __init__(self, per_minute: float, clock: Clock) -> None:
        self._clock = clock
        self._latest: deque[float] = deque(maxlen=max(1, int(per_minute)))

    def seconds_to_wait(self) -> float:
        if len(self._latest) != self._latest.maxlen:
            return 0.0
        a_minute_after_the_oldest = self._latest[0] + 60
        return max(0.0, a_minute_after_the_oldest - self._clock.monotonic())

    def count_one(self) -> None:
        self._latest.append(self._clock.monotonic())


class HistoryReader:
    """Its methods raise `ChatError` when the platform keeps failing. No cursor moves then."""

    def __init__(
        self, context: HubContext, platform: ChatPlatform, rights: Rights, messages: MessageIntake
    ) -> None:
        self._db = context.db
        self._clock = context.clock
        self._platform = platform
        self._rights = rights
        self._messages = messages
        self.unknown_channels = cursors.unknown_channels(platform.name)
        # Platforms limit the reading of threads and of channels apart.
        self.thread_pace = SweepPace(platform.history_per_minute, context.clock)
        self.channel_pace = SweepPace(platform.history_per_minute, context.clock)

    async def known_threads(self) -> list[Place]:
        places = await self._db.read(cursors.known_places, self._platform.name)
        return self._served([place for place in places if place.thread])

    async def channel_steps(self) -> list[Step]:
        steps = await self._db.read(cursors.channel_steps, self._platform.name)
        return [step for step in steps if self._rights.serves(step.place)]

    async def stirred_threads(self, channel: str | None = None) -> list[Place]:
        threads = await self._db.read(cursors.stirred_threads, self._platform.name, channel)
        return self._served(threads)

    async def find_new_channels(self, known: Set[Place]) -> list[Place]:
        """The bot may have been added to a channel, or written to, while it was away."""
        started = self._clock.now()
        listed = await self._ask_platform(self._platform.channels)
        new = [place for place in self._served(listed) if place not in known]
        await self._db.write(
            cursors.advance,
            self.unknown_channels,
            to=started - _OVERLAP,
            sweep_started=started,
            found=new,
        )
        return new

    async def read(self, place: Place) -> Reading:
        """Take in a place's messages since its cursor."""
        pace = self.thread_pace if place.thread else self.channel_pace
        pace.count_one()
        started = self._clock.now()
        cursor = await self._db.read(cursors.cursor, place)
        reached = await self._take_in_messages(place, cursor)
        # The cursor stays just before the last message, since another may share its time.
        before_last_message = min(reached - 1, started)
        return Reading(place, started, cursor, max(before_last_message, started - _OVERLAP))

    async def search(self, reading: Reading) -> list[Place]:
        """The threads of the channel that have messages since its old cursor."""
        channel = reading.place
        self.channel_pace.count_one()
        threads = await self._ask_platform(
            lambda: self._platform.active_threads(channel, reading.old_cursor)
        )
        if threads and self._clock.now() - reading.started > _STALE_READING:
            # A thread may have been opened since, unheard. Its first message must come in before
            # the others, since that decides whether they are for the bot.
            await self.read(channel)
        return threads

    async def move_cursor(self, reading: Reading, found: Sequence[Place] = ()) -> None:
        """A channel's moves only with the threads that its search has `found`."""
        await self._db.write(
            cursors.advance,
            reading.place,
            to=reading.new_cursor,
            sweep_started=reading.started,
            found=found,
        )

    async def _take_in_messages(self, place: Place, cursor: int) -> int:
        """Returns the time of the last message, or the cursor if there was none.

        A message that is dated in the future does not count, since it says nothing of the others.
        """
        reached = cursor

        async def read_on() -> None:
            nonlocal reached
            # After a failure, go on from just before the last message that was read.
            async for message in self._platform.history(place, max(cursor, reached - 1)):
                await self._messages.received(message)
                if message.at <= self._clock.now():
                    reached = message.at

        await self._ask_platform(read_on)
        return reached

    def _served(self, places: list[Place]) -> list[Place]:
        return [place for place in places if self._rights.serves(place)]

    async def _ask_platform(self, request: Callable[[], Awaitable[T]]) -> T:
        return await with_retries(request, attempts=_ATTEMPTS, clock=self._clock)
