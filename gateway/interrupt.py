"""Ends a block of work early, from outside it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Interrupted(Exception):
    """The work in a scope was ended on purpose."""


class Interrupt:
    """Cancels the work inside `scope`, and only that, so the code after it can still tidy up.

    A scope is an `asyncio.timeout` with no deadline, and firing makes that timeout expire.
    """

    def __init__(self) -> None:
        self._fired = False
        self._timeout: asyncio.Timeout | None = None  # of the scope that is open now

    def fire(self) -> None:
        if not self._fired and self._timeout:
            self._timeout.reschedule(0)
        self._fired = True

    @asynccontextmanager
    async def scope(self) -> AsyncIterator[None]:
        """Raise `Interrupted` once the cancelled work has ended, or at once if already fired."""
        if self._fired:
            raise Interrupted
        timeout = asyncio.timeout(None)
        try:
            async with timeout:
                self._timeout = timeout
                yield
        except TimeoutError:
            if not timeout.expired():  # the work raised it by itself
                raise
            raise Interrupted from None
        finally:
            self._timeout = None
