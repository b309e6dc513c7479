"""The ways in which both sides wait: for Temporal to answer, and for something to change."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from gateway.runners.temporal.errors import Unreachable

T = TypeVar("T")

RETRY_SECONDS = 0.5


async def until_answered(request: Callable[[], Awaitable[T]]) -> T:
    """Repeat a request until Temporal answers it."""
    while True:
        with contextlib.suppress(Unreachable):
            return await request()
        await asyncio.sleep(RETRY_SECONDS)


async def wait_at_most(seconds: float, event: asyncio.Event) -> None:
    """Return when the event is set or the time is up, whichever comes first."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def wake_waiters(event: asyncio.Event) -> None:
    """Wake those who wait for the event now, in the order in which they came, and nobody later."""
    event.set()
    event.clear()
