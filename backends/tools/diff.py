"""A unified diff in bounded time, for the approval card."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import SequenceMatcher

_CONTEXT = 3
_MAX_COMPARED_LINES = 3_000  # difflib is quadratic; more than this is shown as replaced whole


def unified_diff(name: str, before: bytes | None, after: bytes) -> str:
    old, new = _lines(before or b""), _lines(after)
    # Set the shared ends aside, so that a small edit of a long file is cheap.
    same_start = _shared(old, new)
    same_end = _shared(old[same_start:][::-1], new[same_start:][::-1])
    start, end = max(same_start - _CONTEXT, 0), max(same_end - _CONTEXT, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]

    hunks: Sequence[Sequence[tuple[str, int, int, int, int]]]
    if max(len(old), len(new)) > _MAX_COMPARED_LINES:
        hunks = [[("replace", 0, len(old), 0, len(new))]]
    else:
        hunks = list(SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT))

    lines = ["--- /dev/null\n" if before is None else f"--- a/{name}\n", f"+++ b/{name}\n"]
    for hunk in hunks:
        first, last = hunk[0], hunk[-1]
        removed = _span(start + first[1], last[2] - first[1])
        added = _span(start + first[3], last[4] - first[3])
        lines.append(f"@@ -{removed} +{added} @@\n")
        for tag, old_from, old_to, new_from, new_to in hunk:
            if tag == "equal":
                lines += (f" {line}" for line in old[old_from:old_to])
            else:
                lines += (f"-{line}" for line in old[old_from:old_to])
                lines += (f"+{line}" for line in new[new_from:new_to])
    return "".join(lines)


def _lines(data: bytes) -> list[str]:
    *whole, last = data.decode(errors="replace").split("\n")
    unended = [f"{last}\n\\ No newline at end of file\n"] if last else []
    return [f"{line}\n" for line in whole] + unended


def _shared(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((i for i, (a, b) in pairs if a != b), min(len(old), len(new)))


def _span(start: int, length: int) -> str:
    return f"{start + 1 if length else start},{length}"
