"""Deletes the host's own files once they are old."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path

_KEPT_FOR_A_TIME = ("logs", "uploads", "checkpoints", "patches")
_DAY = 86_400


def prune_files(data_dir: Path, days: float) -> None:
    """Blocks."""
    for name in _KEPT_FOR_A_TIME:
        # A turn's record goes a day before the saved contents that it points to.
        cutoff = time.time() - days * _DAY
        for folder, _, files in os.walk(data_dir / name, topdown=False):
            inside = Path(folder).relative_to(data_dir / name).parts
            limit = cutoff - _DAY if name == "checkpoints" and "objects" in inside else cutoff
            with suppress(OSError):
                stale = os.stat(folder).st_mtime < limit
                for path in (Path(folder, file) for file in files):
                    if path.lstat().st_mtime < limit:
                        path.unlink()
                # A directory's upload folder stays: a warm agent's sandbox has it mounted.
                if stale and len(inside) > (name == "uploads"):
                    os.rmdir(folder)
