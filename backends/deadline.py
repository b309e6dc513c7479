"""A call's time limit, which does not count the time spent waiting for a person."""

import asyncio
from dataclasses import replace
from types import TracebackType
from typing import Self

from backends.errors import own_error
from backends.types import Authorize, BackendEventResult, Decision, ErrorKind, Question, ToolState


class Deadline:
    """`async with Deadline(ms) as deadline` raises `TimeoutError`, as `asyncio.timeout` does."""

    def __init__(self, timeout_ms: int) -> None:
        self.expired = False  # if not, a `TimeoutError` came from the work itself
        self._seconds = timeout_ms / 1000
        self._seconds_left = self._seconds
        self._open_requests = 0
        self._timeout: asyncio.Timeout | None = None  # only within `async with`

    async def __aenter__(self) -> Self:
        self._timeout = await asyncio.timeout(self._seconds_left).__aenter__()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        timeout = self._timeout
        self._timeout = None
        if timeout:
            self.expired = timeout.expired()
            await timeout.__aexit__(kind, error, None)

    def pausing(self, authorize: Authorize) -> Authorize:
        """Wrap `authorize`, so that the clock stops while any request waits for a decision."""

        async def paused(subject: ToolState | Question) -> Decision:
            self._open_requests += 1
            self._reschedule()
            try:
                return await authorize(subject)
            finally:
                self._open_requests -= 1
                self._reschedule()

        return paused

    def result(self, session_id: str | None, raw_log: str = "") -> BackendEventResult:
        """What a call that ran out of time reports."""
        minutes, seconds = divmod(self._seconds, 60)
        limit = f"{self._seconds:g} s" if seconds else f"{minutes:g} min"
        text = (
            f"The agent timed out after {limit} and was stopped. Ask it to continue. "
            "The bot's operator can allow more time with QUERY_TIMEOUT_MS."
        )
        return replace(own_error(text, ErrorKind.TIMEOUT, session_id), raw_log=raw_log)

    def _reschedule(self) -> None:
        """Stop the clock if a request is open, and otherwise let it run on."""
        if self._timeout is None or self._timeout.expired():
            return
        now = asyncio.get_running_loop().time()
        due = self._timeout.when()
        if due is not None:  # the clock has been running
            self._seconds_left = due - now
        self._timeout.reschedule(None if self._open_requests else now + self._seconds_left)
