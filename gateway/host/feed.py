"""Wakes the watchers of something that changes, and knows how far they have got."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator

_BATCH_SECONDS = 0.1


class ChangeFeed:
    """Counts changes. A slow watcher is woken once for all those that it has missed."""

    def __init__(self) -> None:
        self._version = 0
        self._handled_version = 0  # the latest that any watcher has finished with
        self._watchers = 0
        self._changed = asyncio.Event()
        self._watcher_moved = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    def publish(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        self._version += 1
        self._changed.set()

    def publish_soon(self) -> None:
        """Publish in a moment, or with the next `publish`, so that small changes go together."""
        if not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self.publish)

    async def changes(self) -> AsyncGenerator[None]:
        """Yield whenever there is news. Asking for the next marks the last one as handled."""
        self._watchers += 1
        shown_version = 0
        try:
            while True:
                while shown_version == self._version:
                    self._changed.clear()
                    await self._changed.wait()
                shown_version = self._version
                yield
                self._handled_version = max(self._handled_version, shown_version)
                self._watcher_moved.set()
        finally:
            self._watchers -= 1
            self._watcher_moved.set()

    async def wait_until_handled(self) -> None:
        """Wait for a watcher to handle all that is published, for as long as there is a watcher."""
        version = self._version
        while self._watchers and self._handled_version < version:
            self._watcher_moved.clear()
            await self._watcher_moved.wait()
