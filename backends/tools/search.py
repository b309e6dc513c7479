"""Runs the search of a `glob` or `grep` tool call, and lists what the model may see of it."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from backends.process.spawn import run_command
from backends.tools import search_process
from backends.tools.calls import MAX_OUTPUT, ROOM_FOR_NOTE, ToolError
from backends.tools.search_process import SearchQuery

MAX_SEARCH_SECONDS = 60
MAX_LISTED_FILES = 500
_MAX_PROCESS_OUTPUT = 8_000_000  # bytes
_FILES_PER_CHECK = 100  # how many are put to `Authorize` at once
_PROGRAM = Path(search_process.__file__)
_PASSED_VARIABLES = ("HOME", "LANG", "PYTHONPATH")

# Says whether every one of the named files may be read.
MayRead = Callable[[Sequence[str]], Awaitable[bool]]


async def run_search(query: SearchQuery, state_dir: Path | None) -> dict[Path, list[str]]:
    """Returns each file that was found, with its matching lines if the query has a regex."""
    completed = await run_command(
        # Without -P, the modules beside the program could shadow those that it imports.
        [sys.executable, "-P", str(_PROGRAM)],
        cwd=_PROGRAM.parent,
        env={name: value for name, value in os.environ.items() if name in _PASSED_VARIABLES},
        stdin=json.dumps(asdict(query)).encode(),
        timeout=MAX_SEARCH_SECONDS,
        state_dir=state_dir,
        max_output=_MAX_PROCESS_OUTPUT,
    )
    if completed.timed_out:
        raise ToolError(f"The search took over {MAX_SEARCH_SECONDS} s. Narrow or simplify it.")
    if completed.returncode:
        last_line = completed.stderr.decode(errors="replace").strip().split("\n")[-1]
        raise ToolError(last_line or "The search failed.")
    found = {}
    for record in completed.stdout.splitlines():
        path, lines = json.loads(record)
        found[Path(path)] = lines
    return found


async def list_readable(found: Mapping[str, list[str]], may_read: MayRead) -> str:
    """Lists the files that may be read, or their matching lines, as far as one result has room.

    A denied file leaves no trace, not even in a count, since that would confirm a guess.
    """
    names = list(found)
    listing: list[str] = []
    listed_files = 0
    characters = 0
    for start in range(0, len(names), _FILES_PER_CHECK):
        batch = names[start : start + _FILES_PER_CHECK]
        for name in await _readable(batch, may_read):
            listed_files += 1
            for line in _lines_for(name, found[name]):
                characters += len(line) + 1
                if listed_files > MAX_LISTED_FILES or characters > MAX_OUTPUT - ROOM_FOR_NOTE:
                    listing.append("[There is more: narrow the search.]")
                    return "\n".join(listing)
                listing.append(line)
    return "\n".join(listing) or "Nothing found."


def _lines_for(name: str, matches: list[str]) -> list[str]:
    if not matches:
        return [name]
    return [f"{name}:{match}" for match in matches]


async def _readable(names: list[str], may_read: MayRead) -> list[str]:
    """Asks about all the files at once, and about each half only if the answer is no."""
    if await may_read(names):
        return names
    if len(names) == 1:
        return []
    middle = len(names) // 2
    first_half = await _readable(names[:middle], may_read)
    second_half = await _readable(names[middle:], may_read)
    return first_half + second_half
