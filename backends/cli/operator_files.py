"""Finds and reads the operator's files for a confinement, cheaply enough for every call."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from backends.cli.project import read_settings
from backends.cli.records import Json
from backends.cli.spec import LaunchContext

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
            links = sorted(Path(entry) for entry in entries if entry.is_symlink())
            found += filter(None, map(_direct_target, links))
    return tuple(found)


def _direct_target(link: Path) -> Path | None:
    """None if the way has a further link, which an agent may have made, or leads to a parent."""
    written = os.readlink(link)
    direct = os.path.normpath(link.parent.resolve() / written)
    target = Path(os.path.normpath(link.parent / written))
    if os.path.realpath(target) != direct or link.is_relative_to(target):
        return None
    return target


def kept_empty(context: LaunchContext, folders: Iterable[Path]) -> dict[Path, Path]:
    """Substitutes for the folders that the operator lacks, so that no agent can make them."""
    empty = context.folder / "empty"
    empty.mkdir(mode=0o700, parents=True, exist_ok=True)
    return {folder: empty for folder in folders if not folder.exists()}


def servers_with_credentials(servers: Json) -> tuple[str, ...]:
    """For `Confinement.credentials_inside`: MCP servers are started inside, with their keys."""
    return tuple(
        f"the variables and headers of the MCP server {name}"
        for name in servers
        if section(servers, name).get("env") or section(servers, name).get("headers")
    )
