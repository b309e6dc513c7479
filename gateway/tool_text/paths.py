"""Paths without the long names of our own folders.

Only a folder's exact name is ever taken out, so two different paths never look alike. People
approve what they read here, which is why the freer `ShortPaths` of answers would not do.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from backends.types import Folders

# The markers. Each replaces one of our folders where a relative path would be wrong.
WORKSPACE = "‹workspace›"
ATTACHMENTS = "‹attachments›"
ALL_ATTACHMENTS = "‹all attachments›"
NOT_A_MARKER = r"\u2039"  # in place of a marker's first character, where the agent wrote it

_BEFORE_A_PATH = r"""(?<![^\s"'`=:,;&|<>(\[])"""
_AFTER_A_FOLDER = r"""(?=/|["'`]?(?:$|[\s:,;&|<>)\]])|["']/)"""
_CLIMBS = r"""\S{0,255}?/\.\.(?![\w.-])"""


def short_path(path: str, folders: Folders | None) -> str:
    """Relative if it is in the working directory, and whole if it is outside or has a `..`."""
    shown = _without_markers(path)
    if ".." in path.split("/"):
        return shown
    for folder, marker in _named_folders(folders):
        if path != folder and not path.startswith(f"{folder}/"):
            continue
        rest = _without_markers(path.removeprefix(folder))
        if marker != WORKSPACE:
            return marker + rest
        relative = rest.lstrip("/") or "."
        return f"./{relative}" if relative.startswith(("~", "$")) else relative
    return shown


def with_markers(text: str, folders: Folders | None) -> str:
    """Any text, with a marker wherever it spells out one of the folders."""
    return _marked(_without_markers(text), folders)


def in_prose(text: str, folders: Folders | None) -> str:
    """Text for people to read and not to run, with relative paths in place of the workspace's."""
    return _marked(text, folders).replace(f"{WORKSPACE}/", "")


def _marked(text: str, folders: Folders | None) -> str:
    for folder, marker in _named_folders(folders):
        if folder in text:
            spelled = f"{_BEFORE_A_PATH}{re.escape(folder)}{_AFTER_A_FOLDER}(?!{_CLIMBS})"
            text = re.sub(spelled, marker, text)
    return text


def names_of_directory(folders: Folders | None) -> list[str]:
    """The working directory's path as it was given, and with its links followed."""
    return [folder for folder, marker in _named_folders(folders) if marker == WORKSPACE]


def cut_path(path: str, limit: int) -> str:
    """The file's name stays, with as many of the folders next to it as fit."""
    if len(path) <= limit:
        return path
    end = path[1 - limit :]
    _, slash, after_slash = end.partition("/")
    return f"…{slash}{after_slash}" if after_slash else f"…{end}"


def _named_folders(folders: Folders | None) -> Iterator[tuple[str, str]]:
    """Each with its marker. Attachments come first, since they may be inside the directory."""
    if not folders:
        return
    named = [
        (folders.attachments, ATTACHMENTS),
        (posixpath.dirname(folders.attachments), ALL_ATTACHMENTS),
        (folders.directory, WORKSPACE),
        (folders.real_directory, WORKSPACE),
    ]
    yield from ((folder, marker) for folder, marker in named if folder.strip("/"))


def _without_markers(text: str) -> str:
    """Escapes a marker's first character, so that the agent cannot write a marker itself."""
    return text.replace("‹", NOT_A_MARKER)
