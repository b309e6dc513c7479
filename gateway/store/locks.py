"""Which process may do what with one data folder."""

from __future__ import annotations

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from backends.process.descendants import running

# Start times are derived from the boot time, which drifts when the clock is set.
_START_TIME_TOLERANCE_SECONDS = 5
_DAEMON_LOCK = "daemon.lock"

_served_by_this_process: set[Path] = set()


class AlreadyRunning(Exception):
    """Another daemon serves from the data folder. The message names the fix."""


@contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """Waits for the lock on this file, and holds it while the block runs."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def sole_daemon(data_dir: Path) -> Iterator[None]:
    """Holds the folder against other daemons. The kernel drops the lock however we end."""
    with (data_dir / _DAEMON_LOCK).open("a+") as file:
        with exclusively(data_dir / "migrate.lock"):  # two may start at the same moment
            if other := _holder(data_dir):
                raise AlreadyRunning(
                    f"Another threadhand ({other}) is serving from {data_dir}. "
                    "Stop it, or give this one its own DATA_DIR and its own bot."
                )
            fcntl.flock(file, fcntl.LOCK_EX)
            file.truncate(0)
            file.write(f"pid {os.getpid()} on {socket.gethostname()}")
            file.flush()
        _served_by_this_process.add(data_dir)
        try:
            yield
        finally:
            _served_by_this_process.discard(data_dir)


def daemon_holding(data_dir: Path) -> str | None:
    """Names the daemon that serves from this folder, unless it is this process."""
    if data_dir in _served_by_this_process:
        return None
    return _holder(data_dir)


def has_had_daemon(data_dir: Path) -> bool:
    """Whether a daemon has ever served from this folder, even if none does now."""
    return (data_dir / _DAEMON_LOCK).exists()


def _holder(data_dir: Path) -> str | None:
    try:
        with (data_dir / _DAEMON_LOCK).open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return file.read() or None
    except FileNotFoundError:
        pass
    return None


def this_process() -> str:
    """The owner of a terminal's turns. The start time tells it from a later use of its id."""
    return f"{os.getpid()}:{psutil.Process().create_time():.0f}"


def is_alive(owner: str) -> bool:
    """Whether the process that `this_process` once named still runs."""
    pid, _, started = owner.partition(":")
    try:
        process = psutil.Process(int(pid))
        is_same = abs(process.create_time() - float(started)) < _START_TIME_TOLERANCE_SECONDS
    except psutil.Error:
        return False
    return is_same and running(process)
