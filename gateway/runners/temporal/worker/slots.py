"""The bound on the runs that work at once on one worker."""

from __future__ import annotations

import asyncio


class WorkerSlots:
    """A hub bounds only the sum over all workers, and knows nothing of other hubs' runs.

    Runs that queue to go on come before new ones, since a freed slot passes straight to them.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._holders: set[object] = set()
        self._queue: dict[object, asyncio.Event] = {}  # in order of arrival; set at the grant

    def try_take(self, run: object) -> bool:
        if len(self._holders) < self._count:
            self._holders.add(run)
        return run in self._holders

    async def take(self, run: object) -> None:
        if self.try_take(run):
            return
        granted = self._queue[run] = asyncio.Event()
        try:
            await granted.wait()
        finally:
            self._queue.pop(run, None)

    def take_at_once(self, run: object) -> None:
        """For a run that is working already, and so cannot be made to queue."""
        self._holders.add(run)
        if granted := self._queue.pop(run, None):
            granted.set()

    def give_back(self, run: object) -> None:
        self._holders.discard(run)
        while self._queue and len(self._holders) < self._count:
            self.take_at_once(next(iter(self._queue)))
