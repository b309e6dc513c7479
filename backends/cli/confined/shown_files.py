"""Finds the operator's files that a sandbox is to show, and makes substitutes for others."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values

from backends.cli.spec import LaunchContext


def entries_of(folder: Path) -> list[Path]:
    """What the folder holds, less hidden names. Empty if there is no such folder."""
    with suppress(OSError):
        return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]
    return []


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
    """Where the link leads, if that is safe to show.

    It is not if the way has a further link, which an agent may have made, or if the target is a
    folder above the link.
    """
    written = os.readlink(link)
    direct = os.path.normpath(link.parent.resolve() / written)
    target = Path(os.path.normpath(link.parent / written))
    if os.path.realpath(target) != direct or link.is_relative_to(target):
        return None
    return target


def empty_folder(context: LaunchContext) -> Path:
    """An empty folder of ours. As a substitute it is read-only, so an agent cannot fill it."""
    empty = context.folder / "empty"
    empty.mkdir(mode=0o700, parents=True, exist_ok=True)
    return empty


def empty_if_missing(context: LaunchContext, folders: Iterable[Path]) -> dict[Path, Path]:
    """An empty substitute for each of these folders that is missing, so that no agent makes it."""
    return {folder: empty_folder(context) for folder in folders if not folder.exists()}


def read_env_file(path: Path) -> dict[str, str]:
    """The variables of a `.env` file. Empty if it cannot be read."""
    try:
        text = path.read_text(errors="replace")
    except OSError:
        return {}
    values = dotenv_values(stream=StringIO(text), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}


def write_env_file(context: LaunchContext, variables: Mapping[str, str]) -> Path:
    lines = []
    for name, value in variables.items():
        quote = '"' if "'" in value else "'"
        lines.append(f"{name}={quote}{value}{quote}\n")
    return context.file("env", "".join(lines))
