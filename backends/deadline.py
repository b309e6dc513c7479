"""A turn's time limit, which does not count the time spent waiting for a person."""

import asyncio
from types import TracebackType
from typing import Self

from backends.types import Authorize, BackendEventResult, Decision, ErrorKind, Question, ToolState


class Deadline:
    """`async with Deadline(ms) as deadline` raises `TimeoutError`, as `asyncio.timeout` does."""

    def __init__(self, timeout_ms: int) -> None:
        self._seconds = self._left = timeout_ms / 1000
        self._waiting = 0
        self._timeout: asyncio.Timeout | None = None
        self.expired = False  # any other `TimeoutError` is the work's own

    async def __aenter__(self) -> Self:
        self._timeout = await asyncio.timeout(self._left).__aenter__()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        timeout, self._timeout = self._timeout, None
        if timeout:
            self.expired = timeout.expired()
            await timeout.__aexit__(kind, error, None)

    def pausing(self, authorize: Authorize) -> Authorize:
        """`authorize`, with the clock stopped while any call of it is open."""

        async def paused(subject: ToolState | Question) -> Decision:
            self._count(+1)
            try:
                return await authorize(subject)
            finally:
                self._count(-1)

        return paused

    def result(self, session_id: str | None, raw_log: str = "") -> BackendEventResult:
        """What a turn that ran out of time reports."""
        text = (
            f"The agent timed out after {self._seconds:g} s and was stopped. "
            "Ask it to continue, or raise QUERY_TIMEOUT_MS."
        )
        return BackendEventResult(text, session_id, True, ErrorKind.TIMEOUT, raw_log=raw_log)

    def _count(self, change: int) -> None:
        self._waiting += change
        if self._timeout is None or self._timeout.expired():
            return
        now = asyncio.get_running_loop().time()
        if (when := self._timeout.when()) is not None:
            self._left = when - now
        self._timeout.reschedule(None if self._waiting else now + self._left)
