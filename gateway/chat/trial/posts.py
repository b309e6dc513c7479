"""The posts of a trial. Each is noted before it is sent, so that all can be removed."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

from gateway.clock import MINUTE, REAL_CLOCK
from gateway.model.chat import Message, Place, Post, Reply
from gateway.model.chat_errors import ChatError, Refused, RetryLater
from gateway.model.platform import ChatPlatform

_CLOCK_SKEW = 5 * MINUTE  # between us and the platform
_FIRST_POLL_SECONDS = 0.25
_LATE_ARRIVAL_SECONDS = 3.0  # a request that we gave up on may still be on its way
_REMOVAL_ATTEMPTS = 3

T = TypeVar("T")


@dataclass(eq=False)
class TrialPost:
    place: Place
    post: Post
    key: str = field(default_factory=lambda: secrets.token_hex(8))
    id: str = ""  # empty while it is not known whether it was posted
    sent_at: float = 0  # when its request ended, on the monotonic clock

    @property
    def age(self) -> float:
        return time.monotonic() - self.sent_at


class TrialPosts:
    def __init__(self, platform: ChatPlatform) -> None:
        self._platform = platform
        self.since = REAL_CLOCK.now() - _CLOCK_SKEW  # history is read from here
        self.in_chat: list[TrialPost] = []  # those that are, or may be, in the chat; oldest first

    async def send(self, place: Place, reply: Reply) -> TrialPost:
        """The reply must fit one post."""
        (sent,) = await self.send_in_parts(place, reply)
        return sent

    async def send_in_parts(self, place: Place, reply: Reply) -> list[TrialPost]:
        parts = [TrialPost(place, post) for post in self._platform.split(reply)]
        for part in parts:
            await self.deliver(part)
        return parts

    async def deliver(self, trial_post: TrialPost) -> None:
        self.in_chat.append(trial_post)
        try:
            trial_post.id = await within_limits(
                lambda: self._platform.send(trial_post.place, trial_post.post, trial_post.key)
            )
        except Refused:
            self.in_chat.remove(trial_post)
            raise
        finally:
            trial_post.sent_at = time.monotonic()

    async def remove_all(self, remove: Callable[[TrialPost], Awaitable[None]]) -> ChatError | None:
        """What is left stays `in_chat`, and one of the errors is returned.

        The newest goes first, so that a thread is empty before its first message goes.
        """
        failure = None
        for sent in self.in_chat[::-1]:
            for attempt in range(_REMOVAL_ATTEMPTS):
                await asyncio.sleep(attempt * _FIRST_POLL_SECONDS)
                try:
                    sent.id = sent.id or await self._find(sent) or ""
                    if sent.id:
                        await remove(sent)
                except ChatError as error:
                    failure = error
                    if isinstance(error, Refused):
                        break
                else:
                    self.in_chat.remove(sent)
                    break
        return failure if self.in_chat else None

    async def _find(self, sent: TrialPost) -> str | None:
        """Look for it as the daemon does after a send that may have failed."""
        return await poll(
            lambda: self._platform.find(sent.place, sent.post, sent.key, self.since),
            _LATE_ARRIVAL_SECONDS - sent.age,
        )

    async def history(self, place: Place) -> list[Message]:
        async def read() -> list[Message]:
            return [message async for message in self._platform.history(place, self.since)]

        return await within_limits(read)


async def within_limits(request: Callable[[], Awaitable[T]]) -> T:
    """Waits out rate limits, which a running daemon may have reached. The caller has a deadline."""
    while True:
        try:
            return await request()
        except RetryLater as limit:
            await asyncio.sleep(limit.seconds)


async def poll(look: Callable[[], Awaitable[T | None]], seconds: float) -> T | None:
    """The first thing that `look` finds. It looks ever less often, and last when the time is up."""
    deadline = time.monotonic() + seconds
    pause = _FIRST_POLL_SECONDS
    while True:
        found = await within_limits(look)
        left = deadline - time.monotonic()
        if found or left <= 0:
            return found
        await asyncio.sleep(min(pause, left))
        pause *= 1.5
