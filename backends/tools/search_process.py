"""The program behind the glob and grep tools.

It is a process of its own, because that is the only way to end a slow regular expression. It reads
a `SearchQuery` as JSON on stdin, and prints a JSON line for each file that it finds: `[path, [line,
...]]`. It runs as a script, so it imports nothing of threadhand.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

MAX_FILES = 2_000
MAX_LINES_PER_FILE = 200
MAX_LINE_CHARS = 400
MAX_FILE_BYTES = 20_000_000
MAX_PRINTED_CHARS = 4_000_000
HEAD_BYTES = 4096  # a NUL among these marks a binary file
SKIPPED_FOLDERS = {".git", ".hg", ".tox", ".venv", "venv", "node_modules", "__pycache__"}


@dataclass(frozen=True)
class SearchQuery:
    top: str  # a folder to search, or a single file
    glob: str
    regex: str | None = None  # None lists the files without reading them
    ignore_case: bool = False


def matching_files(top: Path, pattern: str, *, at_any_depth: bool) -> Iterator[Path]:
    """Yields the files that match a glob.

    Links are not followed: what they lead to is outside, or is found under its own name.
    """
    from wcmatch import glob  # the daemon imports this module too, but only for `SearchQuery`

    if top.is_file():
        yield top
        return
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB
    if at_any_depth:
        flags |= glob.MATCHBASE
    relative_pattern = pattern.removeprefix(f"{top}/").removeprefix("./")
    matcher = glob.compile(relative_pattern, flags=flags)
    top_prefix = os.path.join(top, "")  # ends in one slash, even for the root
    for folder, subfolders, names in os.walk(top):
        # os.walk enters only the folders that are left in this list.
        subfolders[:] = sorted(name for name in subfolders if not is_skipped(name))
        relative_folder = os.path.join(folder, "").removeprefix(top_prefix)
        for name in sorted(names):
            if not matcher.match(relative_folder + name):
                continue
            path = Path(folder, name)
            if path.is_file() and not path.is_symlink():
                yield path


def is_skipped(folder_name: str) -> bool:
    return folder_name in SKIPPED_FOLDERS or folder_name.endswith("_cache")


def lines_of(path: Path) -> list[str]:
    """The lines of a text file. A file that is binary, too large or unreadable has none."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            descriptor = file.fileno()
            if os.fstat(descriptor).st_size > MAX_FILE_BYTES or was_redirected(descriptor, path):
                return []
            data = file.read(MAX_FILE_BYTES) or b""
    except OSError:
        return []
    if b"\0" in data[:HEAD_BYTES]:
        return []
    text = data.decode(errors="replace").replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n")


def was_redirected(descriptor: int, path: Path) -> bool:
    """Whether the file was opened through a link that has replaced a part of its path.

    Without /proc this cannot tell. It matters only with a sandbox, and those need /proc too.
    """
    opened = Path(f"/proc/self/fd/{descriptor}")
    return opened.is_symlink() and opened.readlink() != path


def matching_lines(path: Path, regex: re.Pattern[str]) -> list[str]:
    matches: list[str] = []
    for number, line in enumerate(lines_of(path), start=1):
        if not regex.search(line):
            continue
        if len(matches) == MAX_LINES_PER_FILE:
            matches.append(" [more matches in this file]")
            break
        matches.append(f"{number}:{line[:MAX_LINE_CHARS]}")
    return matches


def search(query: SearchQuery) -> Iterator[tuple[Path, list[str]]]:
    """Yields each file that is found, with its matching lines."""
    top = Path(query.top)
    if query.regex is None:
        for path in matching_files(top, query.glob, at_any_depth=False):
            yield path, []
        return
    try:
        regex = re.compile(query.regex, re.IGNORECASE if query.ignore_case else re.NOFLAG)
    except re.error as error:
        sys.exit(f"`pattern` is not a valid regular expression: {error}.")
    for path in matching_files(top, query.glob, at_any_depth=True):
        if lines := matching_lines(path, regex):
            yield path, lines


def main() -> None:
    query = SearchQuery(**json.load(sys.stdin))
    printed_chars = 0
    for count, (path, lines) in enumerate(search(query), start=1):
        printed_chars += sys.stdout.write(json.dumps([str(path), lines]) + "\n")
        if count == MAX_FILES or printed_chars > MAX_PRINTED_CHARS:
            return


if __name__ == "__main__":
    main()
