"""One task per key while there is work, and none while there is not."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Awaitable, Callable


class KeyedTasks:
    """`step` does one piece of a key's work, and says whether it found any."""

    def __init__(self, tasks: asyncio.TaskGroup, step: Callable[[str], Awaitable[bool]]) -> None:
        self._tasks = tasks
        self._step = step
        self._running: set[str] = set()
        self._woken: set[str] = set()

    def __len__(self) -> int:
        return len(self._running)

    def __contains__(self, key: str) -> bool:
        return key in self._running

    def wake(self, key: str) -> None:
        self._woken.add(key)
        if key not in self._running:
            self._running.add(key)
            # A fresh context, or its logs would carry the ids of whoever woke it.
            self._tasks.create_task(self._drain(key), context=contextvars.Context())

    async def _drain(self, key: str) -> None:
        try:
            while key in self._woken:
                self._woken.remove(key)
                if await self._step(key):
                    self._woken.add(key)
        finally:
            self._running.remove(key)
