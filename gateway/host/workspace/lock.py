"""Locks a working directory against other runs, in this process or any other."""

from __future__ import annotations

import asyncio
import fcntl
import os
from pathlib import Path
from typing import Self

_RETRY_SECONDS = 0.05


class DirectoryLock:
    """A lock on the directory itself: it leaves no file, and dies with its process."""

    def __init__(self, directory: Path, *, exclusive: bool) -> None:
        self._descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
        self._mode = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def try_acquire(self) -> bool:
        try:
            fcntl.flock(self._descriptor, self._mode | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    async def acquire(self) -> None:
        # A blocking flock in a thread could not be cancelled.
        while not self.try_acquire():
            await asyncio.sleep(_RETRY_SECONDS)
