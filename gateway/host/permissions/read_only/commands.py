"""Hands a command to whichever reader knows its program."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from gateway.host.permissions.read_only import languages
from gateway.host.permissions.read_only.files import read_by_file_tool
from gateway.host.permissions.read_only.find import read_by_find
from gateway.host.permissions.read_only.git import read_by_git
from gateway.host.permissions.read_only.paths_read import PathsRead
from gateway.host.permissions.read_only.queries import is_query

_READERS = {
    "awk": languages.read_by_awk,
    "find": read_by_find,
    "git": read_by_git,
    "jq": languages.read_by_jq,
    "sed": languages.read_by_sed,
    "yq": languages.read_by_yq,
}


def paths_read_by(argv: Sequence[str], cwd: Path) -> PathsRead | None:
    """None if the command might write, run something else, or read what it does not name."""
    program, *arguments = argv
    if is_query(program, arguments, cwd):
        return PathsRead()
    if program in _READERS:
        return _READERS[program](arguments, cwd)
    return read_by_file_tool(program, arguments, cwd)
