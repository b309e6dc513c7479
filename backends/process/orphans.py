"""A file for each tree of processes, so that what a killed threadhand left can be ended later.

The file is named after the tree's tag. It identifies the tree's owner, and the child at its root.
"""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import NamedTuple

import psutil

from backends.files import is_disk_full, write_atomically
from backends.process.descendants import end_all, find_tree, running

_FOLDER = "processes"
_START_TOLERANCE_SECONDS = 0.005


class _Identity(NamedTuple):
    """Identifies a process. Its pid alone would not, since pids are used again."""

    pid: int
    started: float


def record_path(state_dir: Path, tag: str) -> Path:
    return state_dir / _FOLDER / f"{tag}.json"


def write_record(path: Path, child: psutil.Process | None) -> None:
    """Note that this process owns the tree. There is no fsync, as a reboot ends the tree anyway."""
    record = {"owner": _identify(psutil.Process()), "child": _identify(child) if child else None}
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        write_atomically(path, json.dumps(record).encode(), sync=False)
    except OSError as error:
        if not is_disk_full(error):
            raise
        # On a full disk, the record becomes the target of a link. A short one needs no data block.
        path.symlink_to(json.dumps(record | {"child": None}, separators=(",", ":")))


def end_orphans(state_dir: Path) -> int:
    """End the recorded trees whose owner is gone, and return how many there were. Blocks."""
    roots: dict[Path, psutil.Process | None] = {}  # by the path of each orphaned tree's record
    for path in (state_dir / _FOLDER).glob("*.json"):
        try:
            record = json.loads(os.readlink(path) if path.is_symlink() else path.read_text())
            if _find_running(record["owner"]) is None:
                roots[path] = _find_running(record["child"])
        except FileNotFoundError:  # its owner has just ended it
            continue
        except (ValueError, KeyError, TypeError):  # torn by a power cut
            roots[path] = None

    def find_orphans() -> list[psutil.Process]:
        found = []
        for path, root in roots.items():
            found += find_tree(path.stem, root)
        return found

    end_all(find_orphans)
    for path in roots:
        path.unlink(missing_ok=True)
    return len(roots)


def _identify(process: psutil.Process) -> _Identity | None:
    try:
        started = process.create_time()
        if psutil.LINUX:
            # There psutil adds the time of the boot, which moves whenever the clock is set.
            started -= psutil.boot_time()
    except psutil.Error:
        return None
    return _Identity(process.pid, started)


def _find_running(stored: tuple[int, float] | None) -> psutil.Process | None:
    """The process with this stored identity, if it still runs."""
    if not stored:
        return None
    wanted = _Identity(*stored)
    try:
        process = psutil.Process(wanted.pid)
    except psutil.Error:
        return None
    actual = _identify(process) if running(process) else None
    if actual and abs(actual.started - wanted.started) < _START_TOLERANCE_SECONDS:
        return process
    return None
