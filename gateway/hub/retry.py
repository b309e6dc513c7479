"""Waiting out a platform's bad moments."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from gateway.clock import REAL_CLOCK, Clock
from gateway.model.chat import ChatError, Refused, RetryLater

_BASE_DELAY_SECONDS = 0.25
_LONGEST_DELAY_SECONDS = 30.0
_MOST_DOUBLINGS = 8  # enough to reach the longest delay, and never an overflow

T = TypeVar("T")
log = structlog.get_logger()


def retry_delay(error: ChatError, failures: int) -> float:
    """As long as the platform says, or else twice as long after each failure."""
    if isinstance(error, RetryLater):
        return error.seconds
    doubled = _BASE_DELAY_SECONDS * 2.0 ** min(failures, _MOST_DOUBLINGS)
    return min(doubled, _LONGEST_DELAY_SECONDS)


async def with_retries(
    request: Callable[[], Awaitable[T]], *, attempts: int | None, clock: Clock = REAL_CLOCK
) -> T:
    """For requests that are safe to repeat. With `attempts=None` it never gives up.

    Being told to wait is not counted as an attempt.
    """
    failures = 0
    while True:
        try:
            return await request()
        except Refused:
            raise
        except ChatError as error:
            if not isinstance(error, RetryLater):
                failures += 1
            if failures == attempts:
                raise
            log.info("chat call will be retried", error=str(error))
            await clock.sleep(retry_delay(error, failures))
