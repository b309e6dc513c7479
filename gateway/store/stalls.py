"""Waits out a locked database or a full disk, on the event loop."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

import structlog

from gateway.store.errors import DiskFull, Stalled

T = TypeVar("T")

# Real time, not the hub's clock: only something outside the process can end a stall.
_BETWEEN_ATTEMPTS_SECONDS = 0.1
_WARN_AFTER_SECONDS = 2

log = structlog.get_logger()


@dataclass(frozen=True)
class Patience:
    """How long a transaction waits before it fails."""

    lock_seconds: float
    disk_seconds: float


WHILE_SERVING = Patience(lock_seconds=math.inf, disk_seconds=math.inf)
WHILE_STOPPING = Patience(lock_seconds=2, disk_seconds=0)
OTHERWISE = Patience(lock_seconds=30, disk_seconds=0)  # start-up, terminals and reports


class Stalls:
    def __init__(self) -> None:
        self.patience = OTHERWISE
        self.cause = ""  # with its fix, from the warning until nothing waits any more
        self._waiting = 0
        self._one_at_a_time = asyncio.Lock()

    async def wait_out(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeats `attempt` while it raises `Stalled`. Callers take turns, in their order."""
        started = time.monotonic()
        self._waiting += 1
        try:
            async with self._one_at_a_time:
                result = await self._repeat(attempt, started)
            if self.cause and self._waiting == 1:
                log.info("the database works again")
            return result
        finally:
            self._waiting -= 1
            if not self._waiting:
                self.cause = ""

    async def _repeat(self, attempt: Callable[[], Awaitable[T]], started: float) -> T:
        while True:
            try:
                return await attempt()
            except Stalled as error:
                waited = time.monotonic() - started
                if waited >= self._seconds_for(error):
                    raise
                # Whoever gives up shows the error itself, and may have no log.
                if self.patience == WHILE_SERVING and waited >= _WARN_AFTER_SECONDS:
                    self._warn(str(error))
            await asyncio.sleep(_BETWEEN_ATTEMPTS_SECONDS)

    def _seconds_for(self, error: Stalled) -> float:
        if isinstance(error, DiskFull):
            return self.patience.disk_seconds
        return self.patience.lock_seconds

    def _warn(self, cause: str) -> None:
        if not self.cause:
            log.warning("the database is stalled; waiting", cause=cause)
        self.cause = cause
