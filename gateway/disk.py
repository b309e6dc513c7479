"""The rule that keeps part of a disk free, so that the database can always store an answer."""

from __future__ import annotations

import shutil
from pathlib import Path

FLOOR_MIB = 200
_LARGEST_SHARE = 0.1  # of the whole disk, so that a small one can be used too
_FLOORS_FOR_FILES = 1.5  # files are refused earlier than turns, so that turns can still run
RESERVE_FOR_FILES = (
    f"{FLOOR_MIB * _FLOORS_FOR_FILES:.0f} MiB, "
    f"or {_LARGEST_SHARE * _FLOORS_FOR_FILES:.0%} of a small disk"
)


def problem_with_room(folder: Path, needed_bytes: int = 0) -> str:
    """Why this many bytes may not be written in this folder, or an empty string if they may.

    With no bytes, it says whether a turn may start. The text follows a colon in messages. It gives
    no free space, so that a reported trouble does not change at every look.
    """
    try:
        disk = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists()))
    except OSError:
        return ""  # whatever is wrong, a write there will name it better
    reports_its_size = disk.total > 0  # some network and FUSE file systems do not
    floor = min(FLOOR_MIB * 2**20, disk.total * _LARGEST_SHARE)
    if needed_bytes:
        floor *= _FLOORS_FOR_FILES
    if not reports_its_size or disk.free - needed_bytes >= floor:
        return ""
    return (
        "the disk is nearly full, and the rest of it is kept for the database. "
        "The operator must free some space"
    )
