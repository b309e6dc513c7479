"""Replaces secrets in a whole text, in one that is still growing, and in a file."""

from __future__ import annotations

import codecs
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from urllib.parse import quote

from backends.text import OMISSION_NOTE_PATTERN
from gateway.masking.private_keys import LONGEST_KEY, find_private_keys, find_unfinished_key
from gateway.masking.spans import Span, is_part_of_name, merged
from gateway.masking.tokens import find_tokens, find_unfinished_token

MASK = "[secret]"
SHORTEST_SECRET = 8  # a shorter value is a placeholder such as "none", and masking garbles prose
_SHORTEST_FRAGMENT = 4  # of a secret that was cut through
_LONGEST_FRAGMENT = 1024  # how far from a cut we look for one
# A password such as `postgres` also occurs in ordinary names, where it is no secret.
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{,11}")

# The JSON fields in which agents stream their text, piece by piece. The group is the piece.
_STREAMED_PIECE = re.compile(
    r'"(?:text|delta|deltaContent|content|thinking|partial_json|arguments)": ?'
    r'"((?:[^"\\]++|\\.)*+)"'
)


class Masker:
    """Replaces the given values, well-known token shapes and private keys with `MASK`."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._spellings: set[str] = set()
        for value in values:
            if len(value) >= SHORTEST_SECRET:
                as_in_json = json.dumps(value)[1:-1]
                as_in_url = quote(value, safe="", errors="replace")
                self._spellings.update((value, as_in_json, as_in_url))

    def mask(self, text: str) -> str:
        return _masked(text, self._find_secrets(text))

    def stream(self) -> MaskedStream:
        """For one file, which is masked piece by piece."""
        longest = max([LONGEST_KEY, *map(len, self._spellings)])
        return MaskedStream(self._find_secrets, longest)

    def mask_tail(self, text: str, limit: int) -> str:
        """The last `limit` characters of a growing stream, with secrets masked.

        So is a secret that has only partly arrived, or whose start lies before the tail.
        """
        if limit <= 0:
            return ""
        window = text[-(limit + LONGEST_KEY) :]
        spans = [*self._find_secrets(window), *self._find_fragments_at_ends(window)]
        tail_start = max(0, len(window) - limit)
        return _masked(window, spans, start=tail_start)[-limit:]

    def mask_piece(self, text: str) -> str:
        """Mask a piece cut from a stream, including any part of a secret at either end."""
        return _masked(text, [*self._find_secrets(text), *self._find_fragments_at_ends(text)])

    def mask_log(self, text: str) -> str:
        """Mask an agent's raw output, where a secret may be spread over several JSON records."""
        return _masked(text, [*self._find_secrets(text), *self._find_streamed_secrets(text)])

    def _find_secrets(self, text: str) -> Iterator[Span]:
        yield from self._find_values(text)
        yield from find_tokens(text)
        yield from find_private_keys(text)
        yield from self._find_fragments_at_omissions(text)

    def _find_values(self, text: str) -> Iterator[Span]:
        words: list[Span] = []
        for spelling in self._spellings:
            if _PLAIN_WORD.fullmatch(spelling):
                words += _occurrences(spelling, text)
            else:
                yield from _occurrences(spelling, text)
        yield from (word for word in merged(words) if not is_part_of_name(text, word))

    def _find_fragments_at_omissions(self, text: str) -> Iterator[Span]:
        """Where the middle of a long text was left out, either cut may go through a secret."""
        if "left out" not in text:  # far faster than the pattern
            return
        for note in OMISSION_NOTE_PATTERN.finditer(text):
            before = Span(max(0, note.start() - _LONGEST_FRAGMENT), note.start())
            after = Span(note.end(), note.end() + _LONGEST_FRAGMENT)
            for side in (before, after):
                for fragment in self._find_fragments_at_ends(text[side.start : side.end]):
                    yield fragment.shifted(side.start)

    def _find_fragments_at_ends(self, text: str) -> Iterator[Span]:
        """The start of a secret at the end of the text, and the end of one at its start."""
        yield from find_unfinished_token(text, max(0, len(text) - _LONGEST_FRAGMENT))
        yield from find_unfinished_key(text)
        for spelling in self._spellings:
            if len(text) >= _LONGEST_FRAGMENT and text in spelling:  # both ends are cut off
                yield Span(0, len(text))
            longest = min(len(spelling) - 1, len(text))
            for length in range(_SHORTEST_FRAGMENT, longest + 1):
                if text.endswith(spelling[:length]):
                    yield Span(len(text) - length, len(text))
                if text.startswith(spelling[-length:]):
                    yield Span(0, length)

    def _find_streamed_secrets(self, log: str) -> Iterator[Span]:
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
                    yield Span(start, end).shifted(distance_to_log)


class MaskedStream:
    """Masks a file wherever its chunks end, and keeps every other byte, valid UTF-8 or not.

    It holds back as much as the longest secret, and keeps as much again of what it has passed on.
    """

    def __init__(self, find_secrets: Callable[[str], Iterator[Span]], longest: int) -> None:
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


def _occurrences(value: str, text: str) -> Iterator[Span]:
    """Overlapping ones included."""
    start = text.find(value)
    while start >= 0:
        yield Span(start, start + len(value))
        start = text.find(value, start + 1)


def _masked(text: str, spans: Iterable[Span], start: int = 0) -> str:
    """`text[start:]` with one `MASK` for each group of spans that touch or overlap."""
    parts: list[str] = []
    position = start  # everything before it is dealt with
    for span in merged(spans):
        if span.end > position:
            parts += [text[position : span.start], MASK]
            position = span.end
    parts.append(text[position:])
    return "".join(parts)
