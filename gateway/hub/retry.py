"""Waiting out a platform's bad moments."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from gateway.clock import Clock
from gateway.model.chat import ChatError, Fatal, Refused, RetryLater

T = TypeVar("T")
log = structlog.get_logger()


def pause(error: ChatError, failures: int) -> float:
    """As long as the platform says, or else longer each time."""
    if isinstance(error, RetryLater):
        return error.seconds
    return min(30.0, 0.25 * 2.0 ** min(failures, 8))


async def with_retries(
    clock: Clock, call: Callable[[], Awaitable[T]], attempts: int | None = None
) -> T:
    """For calls that are safe to repeat. Being told to wait is not counted as an attempt."""
    failures = 0
    while True:
        try:
            return await call()
        except (Refused, Fatal):
            raise
        except ChatError as error:
            failures += not isinstance(error, RetryLater)
            if failures == attempts:
                raise
            log.info("chat call will be retried", error=str(error))
            await clock.sleep(pause(error, failures))
