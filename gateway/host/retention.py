"""Deletes the host's own files once they are old."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path

_DAY = 86_400


def prune_files(data_dir: Path, days: float) -> None:
    """Blocks."""
    cutoff = time.time() - days * _DAY
    for name in ("logs", "patches", "agents/history"):
        _prune(data_dir / name, cutoff)
    # A directory's own upload folder stays: a warm agent's sandbox has it mounted.
    for folder in data_dir.glob("uploads/*/"):
        _prune(folder, cutoff)
    # The record of a turn goes a day before the saved contents that it points to.
    for folder in data_dir.glob("checkpoints/*/turns-*/"):
        _prune(folder, cutoff)
    _prune(data_dir / "checkpoints", cutoff - _DAY)


def _prune(top: Path, cutoff: float) -> None:
    old = []
    for parent, folders, files in os.walk(top):
        for path in (Path(parent, name) for name in folders + files):
            with suppress(OSError):
                if path.lstat().st_mtime < cutoff:
                    old.append(path)
    for path in reversed(old):
        with suppress(OSError):  # a folder that still holds something newer
            path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
