"""Locks a working directory against other runs, in this process or any other."""

from __future__ import annotations

import asyncio
import fcntl
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

_RETRY_SECONDS = 0.05


class DirectoryLock:
    """A lock on the directory itself: it leaves no file, and dies with its process.

    The kernel grants a shared lock whenever no exclusive one is held, so overlapping turns could
    keep an exclusive waiter out for ever. A `queue` prevents that. It is a second folder, which
    is locked first and held only until the directory is, so newcomers wait behind that waiter.
    """

    def __init__(self, directory: Path, *, exclusive: bool, queue: Path | None = None) -> None:
        self._mode = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
        with ExitStack() as opened:
            self._directory = _open(directory, opened)
            self._queue = _open(queue, opened) if queue else None
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def try_acquire(self) -> bool:
        """Take the lock if it is free.

        If it is not, we may now be first in the queue, and stay so.
        """
        if self._queue is None:
            return self._try_lock(self._directory)
        if not self._try_lock(self._queue) or not self._try_lock(self._directory):
            return False
        fcntl.flock(self._queue, fcntl.LOCK_UN)
        return True

    async def acquire(self, *, will_take_long: Callable[[], bool] = lambda: False) -> None:
        """Wait for the lock. While `will_take_long` is true, let newcomers pass us in the queue."""
        # A blocking flock in a thread could not be cancelled.
        while not self.try_acquire():
            if self._queue is not None and will_take_long():
                fcntl.flock(self._queue, fcntl.LOCK_UN)
            await asyncio.sleep(_RETRY_SECONDS)

    async def acquire_unless(self, will_take_long: Callable[[], bool]) -> bool:
        """Wait for the lock, but leave the queue once `will_take_long`.

        Return whether we have it.
        """
        while not self.try_acquire():
            if will_take_long():
                if self._queue is not None:
                    fcntl.flock(self._queue, fcntl.LOCK_UN)
                # Whoever is ahead in the queue is about to step aside, for the same reason.
                return self._try_lock(self._directory)
            await asyncio.sleep(_RETRY_SECONDS)
        return True

    def _try_lock(self, descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, self._mode | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


def _open(folder: Path, opened: ExitStack) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    opened.callback(os.close, descriptor)
    return descriptor
