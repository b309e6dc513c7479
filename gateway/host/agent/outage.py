"""Tells a passing failure of a model's server from one that is not worth waiting for."""

from __future__ import annotations

import asyncio
import time

from backends.types import BackendEventResult, ErrorKind, Retrying
from gateway.host.agent.failures import limit_resets_at
from gateway.interrupt import Interrupt

_DOWN_AFTER_FAILURES = 3
_DOWN_AFTER_SECONDS = 5


def as_failure(retry: Retrying) -> BackendEventResult:
    return BackendEventResult(retry.message, is_error=True, error_kind=retry.kind)


def outlasts(retry: Retrying, seconds: float) -> bool:
    """Whether it is about a usage limit that resets only after so many seconds."""
    return limit_resets_at(as_failure(retry)) > time.time() + seconds


class OutageDetector:
    """Hears of the retries within one call, and fires `outage` when it is time to give up.

    A missing login or a rate limit is an outage at once. A server that is out of reach is down
    after three failures in a row, or after two and then some seconds with no sign of life.
    """

    def __init__(self) -> None:
        self.outage = Interrupt()
        self._last_failure: Retrying | None = None
        self._failures_in_a_row = 0
        self._timer: asyncio.TimerHandle | None = None

    def note_failure(self, failure: Retrying) -> None:
        self._last_failure = failure
        self._failures_in_a_row += 1
        may_pass = failure.kind is ErrorKind.UNAVAILABLE
        if not may_pass or self._failures_in_a_row >= _DOWN_AFTER_FAILURES:
            self.outage.fire()
        elif self._failures_in_a_row > 1:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(_DOWN_AFTER_SECONDS, self.outage.fire)

    def reset(self) -> None:
        """The agent has shown a sign of life, or the call is over."""
        self._failures_in_a_row = 0
        if self._timer:
            self._timer.cancel()

    def result(self) -> BackendEventResult:
        """The result of a call that `outage` ended: the error that the agent was retrying."""
        assert self._last_failure
        return as_failure(self._last_failure)
