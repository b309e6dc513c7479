"""Deletes the host's own files once they are old."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path

from gateway.clock import DAY_SECONDS
from gateway.host.layout import DataLayout
from gateway.spool import delete_unused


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
    # Saved contents are kept a day longer than the undo logs that point to them.
    _delete_older(layout.checkpoints, cutoff - DAY_SECONDS)


def prune_worker_spool(layout: DataLayout) -> None:
    """Delete what a crash has left. A worker needs a file only until it has been handed on."""
    delete_unused(layout.spool.older_than(DAY_SECONDS))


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
