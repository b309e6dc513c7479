"""One task for each key while it has work, and none while it has not."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable


class KeyedTasks:
    """Works through each key in order, and through different keys side by side.

    The work itself is in the database. Whoever adds some puts its key into `wake_ups`, and needs
    no reference to this object. `step` does one piece of a key's work, and returns False if it
    found none.
    """

    def __init__(
        self, wake_ups: asyncio.Queue[str], step: Callable[[str], Awaitable[bool]]
    ) -> None:
        self._wake_ups = wake_ups
        self._step = step
        self._with_task: set[str] = set()
        self._may_have_work: set[str] = set()

    @property
    def busy(self) -> bool:
        return bool(self._with_task) or not self._wake_ups.empty()

    async def serve(self, tasks: asyncio.TaskGroup) -> None:
        """Runs until it is cancelled. The keys' tasks join the hub's own group.

        In a group of their own they would be cancelled a moment after the hub's, and meanwhile
        could try to start a task in a group that is closing.
        """
        while True:
            key = await self._wake_ups.get()
            self._may_have_work.add(key)
            if key not in self._with_task:
                self._with_task.add(key)
                tasks.create_task(self._work_through(key))

    async def _work_through(self, key: str) -> None:
        try:
            while key in self._may_have_work:
                self._may_have_work.remove(key)
                if await self._step(key):
                    self._may_have_work.add(key)
        finally:
            self._with_task.remove(key)
