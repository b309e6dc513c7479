"""glob and grep, as a program: a slow regular expression can be ended only with its process.

Reads a JSON query on stdin. Prints one JSON line for each file found: [path, [line, ...]].
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from wcmatch import glob

MAX_FILES = 2_000
MAX_LINES = 200  # in one file
MAX_LINE = 400
MAX_FILE_BYTES = 20_000_000
MAX_PRINTED = 4_000_000
SKIPPED = {".git", ".hg", ".tox", ".venv", "venv", "node_modules", "__pycache__"}


def files(top: Path, pattern: str, at_any_depth: bool) -> Iterator[Path]:
    """Links are not followed: what they lead to is outside, or is found under its own name."""
    if top.is_file():
        yield top
        return
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | (glob.MATCHBASE if at_any_depth else 0)
    matcher = glob.compile(pattern.removeprefix(f"{top}/").removeprefix("./"), flags=flags)
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(f for f in folders if f not in SKIPPED and not f.endswith("_cache"))
        prefix = f"{folder}/"[len(str(top).rstrip("/")) + 1 :]
        for name in sorted(names):
            if matcher.match(prefix + name):
                path = Path(folder, name)
                if path.is_file() and not path.is_symlink():
                    yield path


def matching_lines(path: Path, regex: re.Pattern[str]) -> list[str]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            return []
        data = path.read_bytes()
    except OSError:
        return []
    if b"\0" in data[:4096]:
        return []
    lines = data.decode(errors="replace").replace("\r\n", "\n").removesuffix("\n").split("\n")
    found = (f"{n}:{line[:MAX_LINE]}" for n, line in enumerate(lines, 1) if regex.search(line))
    shown = list(islice(found, MAX_LINES))
    return [*shown, " [more matches in this file]"] if next(found, None) else shown


def main() -> None:
    query = json.load(sys.stdin)
    regex = None
    if query["regex"] is not None:
        try:
            regex = re.compile(query["regex"], re.IGNORECASE if query["ignore_case"] else 0)
        except re.error as error:
            sys.exit(f"`pattern` is not a valid regular expression: {error}.")
    count = printed = 0
    for path in files(Path(query["top"]), query["glob"], at_any_depth=regex is not None):
        lines = matching_lines(path, regex) if regex else []
        if regex and not lines:
            continue
        count += 1
        printed += sys.stdout.write(json.dumps([str(path), lines]) + "\n")
        if count == MAX_FILES or printed > MAX_PRINTED:
            return


if __name__ == "__main__":
    main()
