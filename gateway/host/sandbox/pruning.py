"""Deletes what the sandboxes of idle conversations keep."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from gateway.clock import DAY_SECONDS
from gateway.host.layout import DataLayout, SandboxFolders

_MIN_IDLE_DAYS = 1  # until then, a long turn or a warm agent may still be inside
_PRUNED_PREFIX = ".pruned-"


def prune_sandboxes(layout: DataLayout, *, cache_days: float, whole_days: float) -> None:
    """Blocks. Without its sandbox, a conversation goes on in a new session with a recap."""
    for folder in list(layout.sandboxes.glob("[!.]*/")):
        with suppress(OSError):
            _prune(SandboxFolders(folder), cache_days, whole_days)
    for folder in list(layout.sandboxes.glob(f"{_PRUNED_PREFIX}*/")):
        _delete(folder)


def _prune(folders: SandboxFolders, cache_days: float, whole_days: float) -> None:
    status = folders.root.stat()
    idle_days = (time.time() - status.st_mtime) / DAY_SECONDS
    if idle_days < _MIN_IDLE_DAYS:
        return
    if idle_days >= whole_days:
        _retire(folders.root, folders.root.parent)
    elif idle_days >= cache_days:
        for cache in folders.caches():
            if cache.is_dir() and not cache.is_symlink():
                _retire(cache, folders.root.parent)
        os.utime(folders.root, (status.st_atime, status.st_mtime))  # this was no use of it


def _retire(folder: Path, parent: Path) -> None:
    """One rename takes it out of use, so a run that starts now gets a new one."""
    folder.chmod(0o700)
    folder.rename(parent / f"{_PRUNED_PREFIX}{time.time_ns()}")


def _delete(top: Path) -> None:
    """Some caches, such as Go's, make their folders read-only."""
    for _, _, _, descriptor in os.fwalk(top):
        with suppress(OSError):
            os.fchmod(descriptor, 0o700)
    shutil.rmtree(top, ignore_errors=True)
