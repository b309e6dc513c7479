"""Asks a platform many things at once, and goes on without the answers that are slow."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from gateway.clock import Clock
from gateway.model.chat import ChatError, Refused

# For each call of `each`.
_HURRIED_SECONDS = 1.0
_PATIENT_SECONDS = 30.0

K = TypeVar("K")
V = TypeVar("V")


class LookUps:
    def __init__(self, clock: Clock, *, is_hurried: bool = True) -> None:
        """They are hurried while a card or a person waits for them."""
        self.is_hurried = is_hurried
        self._clock = clock
        self._seconds = _HURRIED_SECONDS if is_hurried else _PATIENT_SECONDS
        self.has_gaps = False  # something was slow or failed, and might work later

    async def each(self, keys: Iterable[K], look_up: Callable[[K], Awaitable[V]]) -> dict[K, V]:
        """The answers that came, in the order of their keys."""
        wanted = list(dict.fromkeys(keys))
        found: dict[K, V] = {}

        async def one(key: K) -> None:
            try:
                async with self._clock.timeout(self._seconds):
                    found[key] = await look_up(key)
            except Refused:
                pass
            except (ChatError, TimeoutError):
                self.has_gaps = True

        await asyncio.gather(*map(one, wanted))
        return {key: found[key] for key in wanted if key in found}
