"""Reads and combines the JSON files in which agents keep their settings."""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import Path

from backends.cli.records import Json, json_record

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[]}])')
_REMEMBERED_FILES = 128


def read_settings(path: Path) -> Json | None:
    """JSON with comments. Empty if there is no such file, and None if it cannot be read."""
    if not path.is_file():
        return {}
    try:
        text = path.read_text(errors="replace")
    except OSError:
        return None
    return parse_settings(text)


def parse_settings(text: str) -> Json | None:
    """JSON that may have comments, and a comma after a last item. None if it is anything else."""
    # Strings are matched as well, and kept, since one may hold what looks like a comment.
    without_comments = _STRING_OR_COMMENT.sub(lambda match: match[1] or " ", text)
    return json_record(_STRING_OR_LAST_COMMA.sub(lambda match: match[1] or "", without_comments))


def operators_json(path: Path) -> Json:
    """A settings file of the operator's, or `{}` if it is missing or broken.

    It is read again only when it has changed. Callers share the result, so never change it.
    """
    try:
        status = path.stat()
    except OSError:
        return {}
    return _parsed(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(_REMEMBERED_FILES)
def _parsed(path: Path, version: tuple[int, ...]) -> Json:
    """`version` is there only to make the cache miss when the file has changed."""
    return read_settings(path) or {}


def section(content: Json, name: str) -> Json:
    """The object under that name, or an empty one if something else is there."""
    value = content.get(name)
    return value if isinstance(value, dict) else {}


def merged(config: Json, changes: Json) -> Json:
    """The settings with the changes laid over them, at every depth."""
    return config | {
        name: merged(section(config, name), value) if isinstance(value, dict) else value
        for name, value in changes.items()
    }
