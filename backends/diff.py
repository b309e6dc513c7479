"""A unified diff in bounded time, for the approval card."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from difflib import Match, SequenceMatcher
from pathlib import Path

from backends.types import ToolState

_MAX_COMPARED_LINES = 3_000  # difflib is quadratic; more than this is shown as replaced whole


def unified_diff(name: str, before: bytes | None, after: bytes) -> str:
    """`before` is None for a new file."""
    old_name = "/dev/null" if before is None else f"a/{name}"
    header = f"--- {old_name}\n+++ b/{name}\n"
    return header + hunks(_lines(before or b""), _lines(after))


def remark(text: str) -> str:
    """A line to put before a diff, which tells the reader what the diff does not show."""
    return f"# {text}\n"


def with_overwrites_noted(edit: ToolState, directory: Path) -> ToolState:
    """The edit, with a remark for each existing file that its diff shows as a new one.

    Some agents describe a file that they replace in that way. Call this before the edit is made.
    """
    remarks = ""
    for path in edit.paths:
        is_shown_as_new = f"{path.lstrip('/')}\n@@ -0,0 " in edit.detail
        with suppress(OSError, ValueError):  # the latter is for a null byte
            if is_shown_as_new and (size := (directory / path).stat().st_size):
                remarks += remark(f"{path} exists, and loses {size:,} bytes, which are not shown.")
    return replace(edit, detail=remarks + edit.detail)


def split_lines(text: str) -> list[str]:
    """The lines of the text, each with a line break at its end.

    `str.splitlines` would also split at a form feed, and drop it. The rest of a comment would then
    look like a line of code.
    """
    if not text:
        return []
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")]


def hunks(old: list[str], new: list[str]) -> str:
    """A diff without its header. Each line must end in a line break."""
    lines = []
    for hunk in _BoundedMatcher(old, new).get_grouped_opcodes():
        _, old_start, _, new_start, _ = hunk[0]
        _, _, old_end, _, new_end = hunk[-1]
        lines.append(f"@@ -{_range(old_start, old_end)} +{_range(new_start, new_end)} @@\n")
        for operation, old_from, old_to, new_from, new_to in hunk:
            if operation == "equal":
                lines += [f" {line}" for line in old[old_from:old_to]]
            else:
                lines += [f"-{line}" for line in old[old_from:old_to]]
                lines += [f"+{line}" for line in new[new_from:new_to]]
    return "".join(lines)


class _BoundedMatcher(SequenceMatcher[str]):
    """Sets the shared start and end aside, so that a small edit of a long file is cheap."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        head = _shared_start_length(old, new)
        tail = _shared_start_length(old[head:][::-1], new[head:][::-1])
        old_middle = old[head : len(old) - tail]
        new_middle = new[head : len(new) - tail]

        blocks = [Match(0, 0, head)]
        if max(len(old_middle), len(new_middle)) <= _MAX_COMPARED_LINES:
            for block in SequenceMatcher(None, old_middle, new_middle).get_matching_blocks():
                blocks.append(Match(head + block.a, head + block.b, block.size))
        self._blocks = [block for block in blocks if block.size]
        # Even if it is empty: difflib needs a last block that reaches the end of both.
        self._blocks.append(Match(len(old) - tail, len(new) - tail, tail))

    def get_matching_blocks(self) -> list[Match]:
        return self._blocks


def _lines(data: bytes) -> list[str]:
    *ended, unended = data.decode(errors="backslashreplace").split("\n")
    lines = [f"{line}\n" for line in ended]
    if unended:
        lines.append(f"{unended}\n\\ No newline at end of file\n")
    return lines


def _shared_start_length(old: list[str], new: list[str]) -> int:
    length = 0
    for old_line, new_line in zip(old, new, strict=False):
        if old_line != new_line:
            break
        length += 1
    return length


def _range(start: int, end: int) -> str:
    """Lines count from 1, and an empty range is named by the line before it."""
    length = end - start
    first_line = start + 1 if length else start
    return f"{first_line},{length}"
