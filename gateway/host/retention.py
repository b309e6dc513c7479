"""Deletes the host's own files once they are old."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from gateway.clock import DAY_SECONDS
from gateway.host.layout import DataLayout
from gateway.spool import delete_unused

_PRUNED_PREFIX = ".pruned-"


def prune_files(layout: DataLayout, days: float) -> None:
    """Delete what has not changed for so many days. This blocks, so run it in a thread."""
    cutoff = time.time() - days * DAY_SECONDS
    folders = [
        layout.logs,
        layout.patches,
        layout.agent_histories,
        *layout.all_upload_folders(),  # each stays, since a warm agent's sandbox has it mounted
        *layout.all_undo_logs(),
    ]
    for folder in folders:
        _delete_older(folder, cutoff)
    _delete_unused_sandboxes(layout, cutoff)
    # Saved contents are kept a day longer than the undo logs that point to them.
    _delete_older(layout.checkpoints, cutoff - DAY_SECONDS)


def prune_worker_spool(layout: DataLayout) -> None:
    """Delete what a crash has left. A worker needs a file only until it has been handed on."""
    delete_unused(layout.spool.older_than(DAY_SECONDS))


def _delete_unused_sandboxes(layout: DataLayout, cutoff: float) -> None:
    """Each goes whole. Its conversation can go on, in a new session with a recap."""
    for folder in list(layout.sandboxes.glob("*/")):
        with suppress(OSError):
            if folder.stat().st_mtime < cutoff:
                # One rename takes it out of use, so a run that starts now gets a new one.
                folder.rename(folder.with_name(f"{_PRUNED_PREFIX}{time.time_ns()}"))
    for folder in list(layout.sandboxes.glob(f"{_PRUNED_PREFIX}*/")):
        _make_deletable(folder)
        shutil.rmtree(folder, ignore_errors=True)


def _make_deletable(top: Path) -> None:
    """Some caches, such as Go's, make their folders read-only."""
    for _, _, _, descriptor in os.fwalk(top):
        with suppress(OSError):
            os.fchmod(descriptor, 0o700)


def _delete_older(top: Path, cutoff: float) -> None:
    """Delete the old files and folders inside `top`, but never `top` itself."""
    # List them all first, since deleting a file makes its folder look new.
    old = []
    for parent, folders, files in os.walk(top):
        for name in folders + files:
            path = Path(parent, name)
            with suppress(OSError):
                if path.lstat().st_mtime < cutoff:
                    old.append(path)

    for path in reversed(old):
        with suppress(OSError):  # a folder may still hold something newer
            if path.is_dir() and not path.is_symlink():
                path.rmdir()
            else:
                path.unlink()
