"""Ends a block of work early, from outside it, and remembers why."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Interrupted(Exception):
    """The work in a scope was ended on purpose."""


class Interrupt:
    """Cancels the work inside `scope`, and only that: what follows can still tidy up."""

    def __init__(self) -> None:
        self.fired = False
        self._timeout: asyncio.Timeout | None = None

    def fire(self) -> None:
        if not self.fired and self._timeout:
            self._timeout.reschedule(0)
        self.fired = True

    @asynccontextmanager
    async def scope(self) -> AsyncIterator[None]:
        """Raise `Interrupted` once the cancelled work has ended, or at once if already fired."""
        if self.fired:
            raise Interrupted
        timeout = asyncio.timeout(None)
        try:
            async with timeout as self._timeout:
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            raise Interrupted from None
        finally:
            self._timeout = None
