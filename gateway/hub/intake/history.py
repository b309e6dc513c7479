"""Reads a platform's history from our cursors, and moves them."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Set
from typing import TypeVar

from gateway.clock import MINUTE, Clock
from gateway.hub.context import HubContext
from gateway.hub.intake.messages import MessageIntake
from gateway.hub.policy.rights import Rights
from gateway.hub.retry import with_retries
from gateway.model.chat import Place
from gateway.model.platform import ChatPlatform
from gateway.store import cursors

_OVERLAP = 5 * MINUTE  # the next sweep reads this much again, in case our clock is ahead
_ATTEMPTS = 5

T = TypeVar("T")


class SweepPace:
    """Allows a number of sweeps in any one minute."""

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
        # A channel takes two requests: for its messages, and for its active threads.
        self.channel_pace = SweepPace(platform.history_per_minute / 2, context.clock)

    async def known_places(self) -> list[Place]:
        return self._served(await self._db.read(cursors.known_places, self._platform.name))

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

    async def sweep(self, place: Place) -> list[Place]:
        """Take in a place's messages since its cursor. Returns a channel's stirred threads."""
        started = self._clock.now()
        cursor = await self._db.read(cursors.cursor, place)
        reached = await self._take_in_messages(place, cursor)
        threads = []
        if not place.thread:
            threads = await self._ask_platform(lambda: self._platform.active_threads(place, cursor))

        # The cursor stays just before the last message, since another may share its time.
        before_last_message = min(reached - 1, started)
        new_cursor = max(before_last_message, started - _OVERLAP)
        await self._db.write(
            cursors.advance, place, to=new_cursor, sweep_started=started, found=threads
        )
        # Not only those just found: an earlier sweep may have moved the cursor past others.
        return [] if place.thread else await self.stirred_threads(place.channel)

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
