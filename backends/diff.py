"""A unified diff in bounded time, for the approval card."""

from __future__ import annotations

from difflib import Match, SequenceMatcher

_MAX_COMPARED_LINES = 3_000  # difflib is quadratic; more than this is shown as replaced whole


class _Matcher(SequenceMatcher[str]):
    """Sets the shared ends aside, so that a small edit of a long file is cheap."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        start = _shared(old, new)
        end = _shared(old[start:][::-1], new[start:][::-1])
        old_end, new_end = len(old) - end, len(new) - end
        blocks = [Match(0, 0, start)]
        if max(old_end, new_end) - start <= _MAX_COMPARED_LINES:
            middle = SequenceMatcher(None, old[start:old_end], new[start:new_end])
            blocks += (Match(start + a, start + b, n) for a, b, n in middle.get_matching_blocks())
        self._blocks = [*(block for block in blocks if block.size), Match(old_end, new_end, end)]

    def get_matching_blocks(self) -> list[Match]:
        return self._blocks


def unified_diff(name: str, before: bytes | None, after: bytes) -> str:
    old, new = _lines(before or b""), _lines(after)
    lines = ["--- /dev/null\n" if before is None else f"--- a/{name}\n", f"+++ b/{name}\n"]
    for hunk in _Matcher(old, new).get_grouped_opcodes():
        first, last = hunk[0], hunk[-1]
        removed = _span(first[1], last[2] - first[1])
        added = _span(first[3], last[4] - first[3])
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
