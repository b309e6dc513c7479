"""Waiting out a platform's bad moments."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from gateway.clock import REAL_CLOCK, Clock
from gateway.model.chat_errors import ChatError, PlatformDown, Refused, RetryLater

_BASE_DELAY_SECONDS = 0.25
_LONGEST_DELAY_SECONDS = 30.0
_MOST_DOUBLINGS = 8  # enough to reach the longest delay, and never an overflow
_RATE_LIMIT_PATIENCE_SECONDS = 600.0

T = TypeVar("T")
log = structlog.get_logger()


def backoff(failures: int) -> float:
    """Twice as long after each failure."""
    doubled = _BASE_DELAY_SECONDS * 2.0 ** min(failures, _MOST_DOUBLINGS)
    return min(doubled, _LONGEST_DELAY_SECONDS)


async def with_retries(
    request: Callable[[], Awaitable[T]], *, attempts: int | None, clock: Clock = REAL_CLOCK
) -> T:
    """For requests that are safe to repeat. With `attempts=None` it never gives up.

    Being told to wait counts as an attempt only after ten minutes of it. `PlatformDown` never
    does, since no request was made, and the platform is shown as a trouble meanwhile.
    """
    failures = counted = 0
    told_to_wait = 0.0
    while True:
        try:
            return await request()
        except Refused:
            raise
        except ChatError as error:
            if isinstance(error, RetryLater):
                delay = error.seconds
                told_to_wait += delay
                counts = told_to_wait > _RATE_LIMIT_PATIENCE_SECONDS
            else:
                failures += 1
                delay = backoff(failures)
                counts = not isinstance(error, PlatformDown)
            if counts:
                counted += 1
            if counted == attempts:
                raise
            log.info("chat call will be retried", error=str(error))
            await clock.sleep(delay)
