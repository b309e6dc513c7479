"""Deletes what the sandboxes of idle conversations keep."""

from __future__ import annotations

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path

from gateway.clock import DAY_SECONDS
from gateway.host.layout import DataLayout, SandboxFolders
from gateway.host.retiring import delete_retired, retire

_MIN_IDLE_DAYS = 1  # until then, a long turn or a warm agent may still be inside


async def prune_sandboxes(layout: DataLayout, *, cache_days: float, whole_days: float) -> None:
    """Delete a sandbox's caches after `cache_days` without use, and the rest after `whole_days`.

    A conversation that has lost its sandbox goes on in a new session, with a recap.
    """
    await asyncio.to_thread(_retire_idle, layout, cache_days, whole_days)
    await delete_retired(layout.sandboxes)


def _retire_idle(layout: DataLayout, cache_days: float, whole_days: float) -> None:
    for folder in list(layout.sandboxes.glob("[!.]*/")):
        with suppress(OSError):
            _retire_if_idle(SandboxFolders(folder), cache_days, whole_days)


def _retire_if_idle(folders: SandboxFolders, cache_days: float, whole_days: float) -> None:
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
        os.utime(folders.root, (status.st_atime, status.st_mtime))  # pruning is not a use


def _retire(folder: Path, parent: Path) -> None:
    folder.chmod(0o700)  # a read-only folder cannot be moved to another parent
    retire(folder, into=parent)
