"""Which process may do what with one data folder."""

from __future__ import annotations

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

_held: set[Path] = set()


class AlreadyRunning(Exception):
    pass


@contextmanager
def exclusively(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def sole_daemon(data_dir: Path) -> Iterator[None]:
    """The kernel drops the lock however the process ends."""
    with (data_dir / "daemon.lock").open("a+") as file:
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
        _held.add(data_dir)
        try:
            yield
        finally:
            _held.discard(data_dir)


def daemon_holding(data_dir: Path) -> str | None:
    """Names the daemon that serves from this folder, unless it is this process."""
    return None if data_dir in _held else _holder(data_dir)


def _holder(data_dir: Path) -> str | None:
    try:
        with (data_dir / "daemon.lock").open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return file.read() or None
    except FileNotFoundError:
        pass
    return None


def this_process() -> str:
    return f"{os.getpid()}:{psutil.Process().create_time():.0f}"


def is_alive(owner: str) -> bool:
    pid, _, started = owner.partition(":")
    try:
        process = psutil.Process(int(pid))
        # Start times are derived from the boot time, which drifts as the clock is set.
        return abs(process.create_time() - float(started)) < 5 and process.status() != "zombie"
    except psutil.Error:
        return False
