"""Finds the folders of a source tree that may hold instructions or skills for an agent.

This runs before each call, and listing thousands of folders takes longer than all else that a call
waits for. So a folder is listed again only when its time of change says that a name in it changed.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache

MAX_FOLDERS = 5_000  # in one walk
_MAX_TREES = 16  # that are remembered, at about 1 MB for 3,000 folders
_GENERATED_FOLDERS = {"node_modules", "venv", "vendor", "target", "dist", "build", "__pycache__"}
# File systems keep coarse times. Within this long, a second change may get the time of the first.
CLOCK_STEP_SECONDS = 2


@dataclass(frozen=True)
class Folder:
    """A folder, with the names of the files and folders in it."""

    path: Path
    names: list[str]

    def may_have(self, relative_paths: Iterable[str]) -> list[str]:
        """Returns the paths whose first part is here, so that the others need no looking for."""
        return [path for path in relative_paths if path.partition("/")[0] in self.names]


class _Listing(NamedTuple):
    changed_ns: int | None  # None if it is too recent to go by
    subfolders: list[str]
    folder: Folder | None  # None if it holds nothing for an agent


_listings_by_tree: LRUCache[Path, dict[str, _Listing]] = LRUCache(_MAX_TREES)
_listings_lock = threading.Lock()


def folders_below(top: Path) -> list[Folder]:
    """Those that hold a Markdown file or a hidden folder. The nearest come first. Blocks."""
    with _listings_lock:
        earlier = _listings_by_tree.get(top, {})
    listings: dict[str, _Listing] = {}
    paths = [str(top)]
    for path in paths:  # the list grows meanwhile
        listings[path] = _listing(path, earlier.get(path))
        paths += listings[path].subfolders
        if len(listings) == MAX_FOLDERS:
            break
    with _listings_lock:
        _listings_by_tree[top] = listings
    _top_itself, *below = listings.values()
    return [listing.folder for listing in below if listing.folder]


def entries_of(folder: Path | str) -> list[os.DirEntry[str]]:
    """In the order of their names. A folder that cannot be read has none."""
    try:
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return []


def _listing(path: str, earlier: _Listing | None) -> _Listing:
    try:
        changed_ns = os.lstat(path).st_ctime_ns
    except OSError:
        return _Listing(None, [], None)
    if earlier and earlier.changed_ns == changed_ns:
        return earlier

    is_settled = time.time_ns() - changed_ns > CLOCK_STEP_SECONDS * 10**9
    entries = entries_of(path)
    names = [entry.name for entry in entries if _may_be_for_an_agent(entry.name)]
    return _Listing(
        changed_ns=changed_ns if is_settled else None,
        subfolders=[entry.path for entry in entries if _is_source_folder(entry)],
        folder=Folder(Path(path), names) if names else None,
    )


def _may_be_for_an_agent(name: str) -> bool:
    return name.startswith(".") or name.endswith(".md")


def _is_source_folder(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith(".") or entry.name in _GENERATED_FOLDERS:
        return False
    return entry.is_dir(follow_symlinks=False)
