"""Stretches of a text, and whether one is part of a longer name."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

# Sequences that end in a letter or a digit, and yet are no part of the word that follows them.
_SEPARATOR = re.compile(
    r"""(?: \\[nrt] | \\u[0-9A-Fa-f]{4}  # an escape in JSON
          | (?:%|\\x)[0-9A-Fa-f]{2}      # an escape in a URL, or in printed bytes
          | \[[0-9;]{0,12}[mK] | \(B     # a terminal's colour, and what resets it
          | (?<![\w-])-[A-Za-z]          # an option that takes its value without a space
        )\Z""",
    re.VERBOSE,
)
_LONGEST_SEPARATOR = 14
_NAME_BEFORE = re.compile(r"(?:\w|\w[./-])\Z", re.ASCII)
_NAME_AFTER = re.compile(r"\w|[./-]\w|://", re.ASCII)


class Span(NamedTuple):
    """A stretch of a text, as `text[start:end]`."""

    start: int
    end: int

    def shifted(self, distance: int) -> Span:
        return Span(self.start + distance, self.end + distance)


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with one span for each group that touches or overlaps."""
    groups: list[Span] = []
    for span in sorted(spans):
        if groups and span.start <= groups[-1].end:
            groups[-1] = Span(groups[-1].start, max(groups[-1].end, span.end))
        else:
            groups.append(span)
    return groups


def starts_inside_word(text: str, position: int) -> bool:
    before = text[max(0, position - 1) : position]
    return before.isascii() and before.isalpha() and not _follows_separator(text, position)


def is_part_of_name(text: str, span: Span) -> bool:
    """As `data` is in `database`, `data_dir`, `data.py` and `/srv/data`."""
    around = (text[span.start - 1 : span.start], text[span.end : span.end + 1])
    if around == ("/", "@"):  # a login, as in `user/password@host`
        return False
    if around == ("_", "_"):  # perhaps Markdown's emphasis, so what is around that decides
        span = Span(span.start - 1, span.end + 1)
    if _NAME_AFTER.match(text, span.end):
        return True
    name_before = _NAME_BEFORE.search(text, max(0, span.start - 2), span.start)
    return name_before is not None and not _follows_separator(text, span.start)


def _follows_separator(text: str, position: int) -> bool:
    return _SEPARATOR.search(text, max(0, position - _LONGEST_SEPARATOR), position) is not None
