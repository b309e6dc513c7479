"""Finds a private key's lines, whatever stands between them: line numbers, quotes or escapes.

Anyone can write a key's markers around a command. So only random-looking base64 counts as a key,
and neither the markers nor anything between the lines is taken with it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from gateway.masking.spans import Span

LONGEST_KEY = 16_384  # characters, line breaks and prefixes included
_SHORTEST_FULL_LINE = 32
_SHORTEST_BARE_LINE = 16  # with nothing but a line break before it
_LONGEST_GAP = 300  # between two lines: enough for a path, a log's prefix or a key's headers
_MAX_CANDIDATES = 8  # for a short last line, since each costs a pass over the gap
_MAX_SHARE_OF_WORDS = 0.7  # in random base64 it is about a fifth

_MARKER = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
# The `n` of an escaped line break is no part of a line. Nor is a `+` in front, which may be a
# diff's. JSON may escape `/`, `+` and `=`.
_ESCAPE_OR_BASE64 = re.compile(
    r"\\{1,4}[nrt]|(?P<base64>(?!\+)(?:[A-Za-z0-9+/]|\\{1,3}/|\\u002[BbFf])++(?:=|\\u003[Dd]){0,2})"
)
_WORD_OR_SLASH = re.compile(r"[A-Z]?[a-z]{3,}|/")
_PATH_WORD_OR_NUMBER = re.compile(r".*/.*|[A-Z]?[a-z]+|\d+")
_ONLY_LINE_BREAK = re.compile(r"(?:\\{1,4}[nrt]|\s)+")
_NOT_A_LETTER = re.compile(r"[^A-Za-z]")


def find_private_keys(text: str) -> Iterator[Span]:
    """One of a key's two markers is enough, since `head` or `tail` may have cut off the other."""
    markers = list(_MARKER.finditer(text))
    for number, marker in enumerate(markers):
        if marker[1] == "BEGIN":
            is_last = number + 1 == len(markers)
            end = len(text) if is_last else markers[number + 1].start()
            lines = _lines_after(text, marker.end(), end)
        else:
            start = markers[number - 1].end() if number else 0
            lines = _lines_before(text, max(start, marker.start() - LONGEST_KEY), marker.start())
        if lines:
            yield from _joined(text, [*lines, *_short_last_line(text, lines[-1].end)])


def find_unfinished_key(text: str) -> Iterator[Span]:
    """In a text that is still growing, what may prove to be the next line of a key."""
    markers = list(_MARKER.finditer(text))
    if not markers or markers[-1][1] != "BEGIN":
        return
    lines = _lines_after(text, markers[-1].end(), len(text))
    known_end = lines[-1].end if lines else markers[-1].end()
    if 0 < len(text) - known_end <= _LONGEST_GAP + _SHORTEST_FULL_LINE:
        yield Span(known_end, len(text))


def _lines_after(text: str, start: int, end: int) -> list[Span]:
    lines = []
    position = start
    for run in _base64_runs(text, start, end):
        if run.start - position > _LONGEST_GAP:
            break
        if _is_full_line(text, run) or _is_bare_line(text, run, after=position):
            lines.append(run)
            position = run.end
    return lines


def _lines_before(text: str, start: int, end: int) -> list[Span]:
    lines = []
    position = end
    for run in reversed(list(_base64_runs(text, start, end))):
        if position - run.end > _LONGEST_GAP:
            break
        if _is_full_line(text, run):
            lines.append(run)
            position = run.start
    return lines[::-1]


def _short_last_line(text: str, start: int) -> Iterator[Span]:
    """A key's last line, which may be too short to look random.

    It counts only if it has the same prefix as the closing marker's line, such as a log's, or none.
    """
    end = text.find("-----END", start, start + 2 * _LONGEST_GAP)
    if end < 0:
        return
    runs = _base64_runs(text, start, end)
    candidates = (run for run in runs if _may_end_a_key(text[run.start : run.end]))
    for run in islice(candidates, _MAX_CANDIDATES):
        if _letters(text[start : run.start]) == _letters(text[run.end : end]):
            yield run


def _base64_runs(text: str, start: int, end: int) -> Iterator[Span]:
    for match in _ESCAPE_OR_BASE64.finditer(text, start, end):
        if match["base64"]:
            yield Span(*match.span())


def _is_full_line(text: str, run: Span) -> bool:
    return run.end - run.start >= _SHORTEST_FULL_LINE and _looks_random(text[run.start : run.end])


def _is_bare_line(text: str, run: Span, after: int) -> bool:
    """A shorter line, as in a key that was cut off, or wrapped anew."""
    if run.end - run.start < _SHORTEST_BARE_LINE:
        return False
    before = text[after : run.start].rstrip("+-")  # as in a diff
    return bool(_ONLY_LINE_BREAK.fullmatch(before)) and _may_end_a_key(text[run.start : run.end])


def _may_end_a_key(line: str) -> bool:
    """Whether the line could be the end of a key's base64.

    A short random line may seem to hold words by chance. It still counts if its length fits base64,
    and it is no path, word or number.
    """
    if line.endswith("=") or _looks_random(line):
        return True
    return len(line) % 4 == 0 and not _PATH_WORD_OR_NUMBER.fullmatch(line)


def _looks_random(line: str) -> bool:
    """A path or a program's name is written in the same alphabet, but mostly in words."""
    has_capitals = line != line.lower()
    in_words = sum(map(len, _WORD_OR_SLASH.findall(line)))
    return has_capitals and in_words <= _MAX_SHARE_OF_WORDS * len(line)


def _letters(text: str) -> str:
    return _NOT_A_LETTER.sub("", text)


def _joined(text: str, lines: Iterable[Span]) -> Iterator[Span]:
    """The lines, and the bare line breaks between them, so that a plain key gets one mask."""
    previous = None
    for line in lines:
        if previous and _ONLY_LINE_BREAK.fullmatch(text, previous.end, line.start):
            yield Span(previous.end, line.start)
        yield line
        previous = line
