"""Files that show other processes that something is going on, and cannot outlive a kill."""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress
from pathlib import Path


class LiveFile:
    """A file that is locked until it is removed. If its process is killed, the lock goes too."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._file = path.open("wb")
        fcntl.flock(self._file, fcntl.LOCK_EX)  # `is_live` holds it for an instant at most

    @property
    def made_ns(self) -> int:
        """When it was made, by the clock that gives files their times. That lags the system's."""
        return os.fstat(self._file.fileno()).st_ctime_ns

    def remove(self) -> None:
        with self._file, suppress(OSError):
            self._path.unlink()


def is_live(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return False
    return False
