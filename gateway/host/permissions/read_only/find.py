"""`find`, with tests and actions that only look."""

from __future__ import annotations

from pathlib import Path

from gateway.host.permissions.read_only.files import read_by_file_tool
from gateway.host.permissions.read_only.paths_read import PathsRead, paths_in

# The word after -newer is checked as a path, like those where the search starts.
_ALONE = (
    "-print -print0 -ls -prune -quit -empty -executable -readable -writable -depth -xdev -newer "
    "-true -false -not -o -or -a -and ! ( )"
)
_VALUED = (
    "-name -iname -path -ipath -wholename -lname -regex -iregex -regextype -type -maxdepth "
    "-mindepth -size -perm -user -group -links -mtime -mmin -atime -ctime -cmin -newermt -printf"
)
_MAY_RUN = ("cat", "du", "file", "grep", "head", "ls", "stat", "tail", "wc")


def read_by_find(arguments: list[str], cwd: Path) -> PathsRead | None:
    match arguments:
        case [*rest, "{}", "+" | ";"] if "-exec" in rest:
            position = rest.index("-exec")
            return _with_command(rest[:position], rest[position + 1 :], cwd)
    starts = _starts(arguments)
    return None if starts is None else PathsRead(paths_in(cwd, starts))


def _starts(arguments: list[str]) -> list[str] | None:
    """Where the search starts. None if it might do more than look."""
    starts = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument in _ALONE.split():
            continue
        if argument in _VALUED.split():
            if next(remaining, None) is None:
                return None
        elif argument.startswith("-"):
            return None
        else:
            starts.append(argument)
    return starts


def _with_command(search: list[str], command: list[str], cwd: Path) -> PathsRead | None:
    """A search that ends in `-exec COMMAND {} +` may give the command any file that it passes."""
    starts = _starts(search)
    if starts is None or not command or command[0] not in _MAY_RUN:
        return None
    if any("{}" in word or word in (";", "+") for word in command):
        return None
    read = read_by_file_tool(command[0], [*command[1:], "."], cwd)
    if read is None or read.trees:
        return None
    if not starts or search[0] != starts[0]:  # it names no folder, and so starts in this one
        starts.append(".")
    return PathsRead(
        read.paths, paths_in(cwd, starts), follows_links=not _passes_only_files(search)
    )


def _passes_only_files(search: list[str]) -> bool:
    """Whether `-type f` is the first test, and nothing can get around it."""
    tests = [word for word in search if word.startswith("-") or word in ("!", "(", ",")]
    if tests[:1] != ["-type"] or not {"-o", "-or", ","}.isdisjoint(tests):
        return False
    return search[search.index("-type") + 1] == "f"
