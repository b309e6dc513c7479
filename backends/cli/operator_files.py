"""Finds and reads the operator's files for a confinement, cheaply enough for every call."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from backends.cli.project import read_settings
from backends.cli.records import Json

_REMEMBERED_FILES = 128


def operators_json(path: Path) -> Json:
    """Empty if the file is missing or broken. Callers share the result, so never change it."""
    try:
        status = path.stat()
    except OSError:
        return {}
    return _parsed(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(_REMEMBERED_FILES)
def _parsed(path: Path, version: tuple[int, ...]) -> Json:
    return read_settings(path) or {}


def section(content: Json, name: str) -> Json:
    """The object under that name, or an empty one if something else is there."""
    value = content.get(name)
    return value if isinstance(value, dict) else {}


def with_link_targets(paths: Iterable[Path]) -> tuple[Path, ...]:
    """The paths, and wherever the links directly in those that are folders lead.

    Skills are often installed as links, which would lead nowhere in a closed sandbox.
    """
    found = []
    for path in paths:
        found.append(path)
        with suppress(OSError), os.scandir(path) as entries:
            links = sorted(entry.path for entry in entries if entry.is_symlink())
            found += [Path(os.path.normpath(path / os.readlink(link))) for link in links]
    return tuple(found)
