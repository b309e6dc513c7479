"""Masks secrets in whatever is logged or leaves the process."""

from __future__ import annotations

import codecs
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple
from urllib.parse import quote

from backends.text import OMISSION_NOTE_PATTERN

MASK = "[secret]"
_SHORTEST_SECRET = 8  # a shorter value is a placeholder such as "none", and masking garbles prose
_SHORTEST_FRAGMENT = 4  # of a secret that was cut through
_LONGEST_FRAGMENT = 1024  # how far from a cut we look for one
_LONGEST_SECRET = 16_384  # longer than any token or private key


class _TokenShape(NamedTuple):
    """A well-known kind of token, as two patterns. The opening alone identifies a cut one."""

    opening: str
    rest: str


_TOKEN_SHAPES = (
    # Slack
    _TokenShape(r"xox[abeoprs][-.]", r"[\w.-]{9,}\w"),
    _TokenShape(r"xapp-", r"[\w-]{10,}"),
    _TokenShape(r"hooks\.slack\.com/services/", r"[\w/]{20,}"),
    # Anthropic, OpenAI and OpenRouter, but not the end of a word such as "task-" or "disk-"
    _TokenShape(
        r"sk-(?<![aiue]sk-)", r"(?:(?:ant|proj|svcacct|admin|or)-[\w-]{16,}|[A-Za-z0-9]{20,})"
    ),
    _TokenShape(r"k_live_", r"\w{16,}"),  # Stripe
    _TokenShape(r"gh[pousr]_", r"[A-Za-z0-9]{20,}"),  # GitHub
    _TokenShape(r"github_pat_", r"\w{20,}"),
    _TokenShape(r"glpat-", r"[\w-]{20,}"),  # GitLab
    _TokenShape(r"npm_", r"[A-Za-z0-9]{30,}"),
    _TokenShape(r"pypi-AgE", r"[\w-]{30,}"),
    _TokenShape(r"hf_", r"[A-Za-z0-9]{30,}"),  # Hugging Face
    _TokenShape(r"AIza", r"[\w-]{30,}"),  # Google
    _TokenShape(r"A[KS]IA", r"[A-Z0-9]{16}"),  # AWS
    _TokenShape(r"eyJ(?<![\w-]{4}eyJ)", r"[\w-]{10,500}+\.eyJ[\w-]{10,}\.[\w-]*"),  # a JWT
    _TokenShape(r"[MNO][TDjz][\w-]{21,26}\.", r"[\w-]{6}\.[\w-]{27,}"),  # Discord
)
_LINE_BREAK = r"(?:\\[rn]|[\s+-]){1,16}"  # also as JSON and diffs show one
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----"
    rf"(?:{_LINE_BREAK}[\w+/=]{{16,}})+"  # the full lines
    rf"(?:{_LINE_BREAK}[\w+/=]{{1,15}}(?={_LINE_BREAK}-----END|\s*\Z))?"  # a short last one
)

# One pattern for each shape, and not one for all: a literal opening makes a search fast.
_WHOLE_TOKENS = [re.compile(shape.opening + shape.rest, re.ASCII) for shape in _TOKEN_SHAPES]
_WHOLE_TOKENS.append(re.compile(_PRIVATE_KEY, re.ASCII))
_ANY_OPENING = "|".join(shape.opening for shape in _TOKEN_SHAPES)
_UNFINISHED_TOKEN = re.compile(rf"(?:{_ANY_OPENING})[\w./-]*\Z", re.ASCII)

# The JSON fields in which agents stream their text, piece by piece. The group is the piece.
_STREAMED_PIECE = re.compile(
    r'"(?:text|delta|deltaContent|content|thinking|partial_json|arguments)": ?'
    r'"((?:[^"\\]++|\\.)*+)"'
)


class _Span(NamedTuple):
    """A stretch of a text, as `text[start:end]`."""

    start: int
    end: int

    def shifted(self, distance: int) -> _Span:
        return _Span(self.start + distance, self.end + distance)


class Masker:
    """Replaces the given values, and well-known token shapes, with `MASK`."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._spellings: set[str] = set()
        for value in values:
            if len(value) >= _SHORTEST_SECRET:
                as_in_json = json.dumps(value)[1:-1]
                as_in_url = quote(value, safe="", errors="replace")
                self._spellings.update((value, as_in_json, as_in_url))

    def mask(self, text: str) -> str:
        return _masked(text, self._find_secrets(text))

    def stream(self) -> MaskedStream:
        """For one file, which is masked piece by piece."""
        longest = max([_LONGEST_SECRET, *map(len, self._spellings)])
        return MaskedStream(self._find_secrets, longest)

    def mask_tail(self, text: str, limit: int) -> str:
        """The last `limit` characters of a growing stream, with secrets masked.

        So is a secret that has only partly arrived, or whose start lies before the tail.
        """
        if limit <= 0:
            return ""
        window = text[-(limit + _LONGEST_SECRET) :]
        spans = [*self._find_secrets(window), *self._find_fragments_at_ends(window)]
        tail_start = max(0, len(window) - limit)
        return _masked(window, spans, start=tail_start)[-limit:]

    def mask_log(self, text: str) -> str:
        """Mask an agent's raw output, where a secret may be spread over several JSON records."""
        return _masked(text, [*self._find_secrets(text), *self._find_streamed_secrets(text)])

    def _find_secrets(self, text: str) -> Iterator[_Span]:
        for spelling in self._spellings:
            yield from _occurrences(spelling, text)
        for pattern in _WHOLE_TOKENS:
            for match in pattern.finditer(text):
                yield _Span(match.start(), match.end())
        yield from self._find_fragments_at_omissions(text)

    def _find_fragments_at_omissions(self, text: str) -> Iterator[_Span]:
        """Where the middle of a long text was left out, either cut may go through a secret."""
        if "left out" not in text:  # far faster than the pattern
            return
        for note in OMISSION_NOTE_PATTERN.finditer(text):
            before = _Span(max(0, note.start() - _LONGEST_FRAGMENT), note.start())
            after = _Span(note.end(), note.end() + _LONGEST_FRAGMENT)
            for side in (before, after):
                for fragment in self._find_fragments_at_ends(text[side.start : side.end]):
                    yield fragment.shifted(side.start)

    def _find_fragments_at_ends(self, text: str) -> Iterator[_Span]:
        """The start of a secret at the end of the text, and the end of one at its start."""
        if unfinished := _UNFINISHED_TOKEN.search(text, max(0, len(text) - _LONGEST_FRAGMENT)):
            yield _Span(unfinished.start(), unfinished.end())
        for spelling in self._spellings:
            longest = min(len(spelling) - 1, len(text))
            for length in range(_SHORTEST_FRAGMENT, longest + 1):
                if text.endswith(spelling[:length]):
                    yield _Span(len(text) - length, len(text))
                if text.startswith(spelling[-length:]):
                    yield _Span(0, length)

    def _find_streamed_secrets(self, log: str) -> Iterator[_Span]:
        """Join the streamed pieces, find the secrets there, and trace each back to its pieces."""
        pieces = list(_STREAMED_PIECE.finditer(log))
        joined = "".join(piece[1] for piece in pieces)
        # Piece number n is joined[boundaries[n] : boundaries[n + 1]].
        boundaries = list(accumulate((len(piece[1]) for piece in pieces), initial=0))
        for secret in self._find_secrets(joined):
            first = bisect_right(boundaries, secret.start) - 1
            last = bisect_right(boundaries, secret.end - 1) - 1
            for number in range(first, last + 1):
                start = max(secret.start, boundaries[number])
                end = min(secret.end, boundaries[number + 1])
                if start < end:  # a piece may be empty
                    distance_to_log = pieces[number].start(1) - boundaries[number]
                    yield _Span(start, end).shifted(distance_to_log)


class MaskedStream:
    """Masks a file wherever its chunks end, and keeps every other byte, valid UTF-8 or not.

    It holds back as much as the longest secret, and keeps as much again of what it has passed on.
    """

    def __init__(self, find_secrets: Callable[[str], Iterator[_Span]], longest: int) -> None:
        self.has_masked = False
        self._find_secrets = find_secrets
        self._longest = longest
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="surrogateescape")
        self._window = ""
        self._passed_on = 0  # how much of the window

    def add(self, chunk: bytes) -> bytes:
        """Take the next chunk, and return what is now safe to pass on."""
        self._window += self._decoder.decode(chunk)
        return self._pass_on(len(self._window) - self._longest)

    def finish(self) -> bytes:
        """The rest."""
        self._window += self._decoder.decode(b"", final=True)
        return self._pass_on(len(self._window))

    def _pass_on(self, end: int) -> bytes:
        if end <= self._passed_on:
            return b""
        spans = []
        for span in sorted(self._find_secrets(self._window)):
            if span.start <= end and span.end > self._passed_on:
                spans.append(span)
                end = max(end, span.end)  # or one secret would get two masks
        self.has_masked = self.has_masked or bool(spans)
        masked = _masked(self._window[:end], spans, start=self._passed_on)

        forgotten = max(0, end - self._longest)
        self._window = self._window[forgotten:]
        self._passed_on = end - forgotten
        return masked.encode(errors="surrogateescape")


def _occurrences(value: str, text: str) -> Iterator[_Span]:
    """Overlapping ones included."""
    start = text.find(value)
    while start >= 0:
        yield _Span(start, start + len(value))
        start = text.find(value, start + 1)


def _masked(text: str, spans: Iterable[_Span], start: int = 0) -> str:
    """`text[start:]` with one `MASK` for each group of spans that touch or overlap."""
    parts: list[str] = []
    position = start  # everything before it is dealt with
    for span in sorted(spans):
        if span.end <= position:
            continue
        extends_last_mask = bool(parts) and span.start <= position
        if not extends_last_mask:
            parts.append(text[position : span.start])
            parts.append(MASK)
        position = span.end
    parts.append(text[position:])
    return "".join(parts)
