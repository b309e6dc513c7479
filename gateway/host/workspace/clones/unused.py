"""Deletes the copies of a repository that no conversation has needed for long."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path

import structlog

from gateway.clock import DAY_SECONDS
from gateway.host.layout import DataLayout
from gateway.host.retiring import delete_retired, retire
from gateway.host.workspace.clones.mirror import last_use_of
from gateway.host.workspace.lock import DirectoryLock

log = structlog.get_logger()

_UNUSED_SECONDS = 30 * DAY_SECONDS


async def delete_unused_copies(layout: DataLayout) -> None:
    """Delete old mirrors, skeletons and downloads. A mirror stays while a clone borrows from it."""
    for mirror in layout.all_mirrors():
        if not layout.has_clones(mirror):
            with suppress(OSError):
                _retire_if_old(mirror, last_use_of(mirror), layout.mirrors)
    for skeleton in layout.skeletons_named("*"):
        if not layout.mirror_for(skeleton).exists():
            with suppress(OSError):
                _retire_if_old(skeleton, skeleton.stat().st_mtime, layout.repositories)
                skeleton.parent.rmdir()  # unless another name has the same URL
    for cache in list(layout.downloads.glob("[!.]*/")):
        with suppress(OSError):
            _retire_if_old(cache, cache.stat().st_mtime, layout.downloads)
    await delete_retired(layout.mirrors, layout.repositories, layout.downloads)


def _retire_if_old(folder: Path, used_at: float, into: Path) -> None:
    with DirectoryLock(folder, exclusive=True) as lock:
        if time.time() - used_at >= _UNUSED_SECONDS and lock.try_acquire():
            retire(folder, into=into)
            log.info("deleted an unused copy of a repository", path=str(folder))
