"""Masks secrets in whatever is logged or leaves the process."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from backends.text import OMISSION_NOTE_PATTERN

MASK = "[secret]"
_SHORTEST = 8  # anything shorter is a placeholder such as "none", and masking it garbles prose
_FRAGMENT = 4
_LOOK_BACK = 16_384  # longer than any token or private key

# (how a token opens, the rest of it). A pattern each: a literal opening makes the search fast.
_SHAPES = (
    (r"xox[abeoprs][-.]", r"[\w.-]{9,}\w"),
    (r"xapp-", r"[\w-]{10,}"),
    (r"hooks\.slack\.com/services/", r"[\w/]{20,}"),
    (r"sk-(?<![aiue]sk-)", r"(?:(?:ant|proj|svcacct|admin|or)-[\w-]{16,}|[A-Za-z0-9]{20,})"),
    (r"k_live_", r"\w{16,}"),
    (r"gh[pousr]_", r"[A-Za-z0-9]{20,}"),
    (r"github_pat_", r"\w{20,}"),
    (r"glpat-", r"[\w-]{20,}"),
    (r"npm_", r"[A-Za-z0-9]{30,}"),
    (r"pypi-AgE", r"[\w-]{30,}"),
    (r"hf_", r"[A-Za-z0-9]{30,}"),
    (r"AIza", r"[\w-]{30,}"),
    (r"A[KS]IA", r"[A-Z0-9]{16}"),
    (r"eyJ(?<![\w-]{4}eyJ)", r"[\w-]{10,500}+\.eyJ[\w-]{10,}\.[\w-]*"),
    (r"[MNO][TDjz][\w-]{21,26}\.", r"[\w-]{6}\.[\w-]{27,}"),  # Discord
)
_LINE_BREAK = r"(?:\\[rn]|[\s+-]){1,16}"  # also as JSON and diffs show one
_PRIVATE_KEY = (
    rf"-----BEGIN [A-Z ]{{0,20}}PRIVATE KEY-----(?:{_LINE_BREAK}[\w+/=]{{16,}})+"
    rf"(?:{_LINE_BREAK}[\w+/=]{{1,15}}(?={_LINE_BREAK}-----END|\s*\Z))?"
)
_WHOLE = [re.compile(pattern, re.ASCII) for pattern in (*map("".join, _SHAPES), _PRIVATE_KEY)]
_BEGUN = re.compile(rf"(?:{'|'.join(opening for opening, _ in _SHAPES)})[\w./-]*\Z", re.ASCII)
_DELTA = re.compile(
    r'"(?:text|delta|deltaContent|content|thinking|partial_json|arguments)": ?'
    r'"((?:[^"\\]++|\\.)*+)"'
)

_Span = tuple[int, int]


class Masker:
    """Replaces the given values, and well-known token shapes, with `MASK`."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values = {
            form
            for value in values
            if len(value) >= _SHORTEST
            for form in (value, json.dumps(value)[1:-1], quote(value, safe="", errors="replace"))
        }

    def mask(self, text: str) -> str:
        return _cover(text, self._spans(text))

    def mask_tail(self, text: str, limit: int) -> str:
        """The end of a growing stream, less any secret that either end cuts through."""
        if limit <= 0:
            return ""
        window = text[-(limit + _LOOK_BACK) :]
        spans = [*self._spans(window), *self._cut_spans(window)]
        return _cover(window, spans, start=max(0, len(window) - limit))[-limit:]

    def mask_log(self, text: str) -> str:
        """An agent's raw output, where a secret may be spread over several JSON deltas."""
        pieces = [match.span(1) for match in _DELTA.finditer(text)]
        hits = sorted(self._spans("".join(text[start:end] for start, end in pieces)), reverse=True)
        spans = list(self._spans(text))
        offset = 0
        for start, end in pieces:
            shift, offset = start - offset, offset + end - start
            while hits and hits[-1][0] < offset:
                first, last = hits[-1]
                if max(first + shift, start) < min(last + shift, end):
                    spans.append((max(first + shift, start), min(last + shift, end)))
                if last > offset:
                    break
                hits.pop()
        return _cover(text, spans)

    def _spans(self, text: str) -> Iterator[_Span]:
        for value in self._values:
            at = text.find(value)
            while at >= 0:
                yield at, at + len(value)
                at = text.find(value, at + 1)
        for pattern in _WHOLE:
            for match in pattern.finditer(text):
                yield match.span()
        for note in OMISSION_NOTE_PATTERN.finditer(text):
            before = (max(0, note.start() - 1024), note.start())
            after = (note.end(), note.end() + 1024)
            for start, end in (before, after):
                cuts = self._cut_spans(text[start:end])
                yield from ((start + first, start + last) for first, last in cuts)

    def _cut_spans(self, text: str) -> Iterator[_Span]:
        if begun := _BEGUN.search(text, max(0, len(text) - 1024)):
            yield begun.span()
        for value in self._values:
            for size in range(_FRAGMENT, min(len(value), len(text) + 1)):
                if text.endswith(value[:size]):
                    yield len(text) - size, len(text)
                if text.startswith(value[-size:]):
                    yield 0, size


def _cover(text: str, spans: Iterable[_Span], start: int = 0) -> str:
    parts: list[str] = []
    for first, last in sorted(spans):
        if last <= start:
            continue
        if first > start or not parts:
            parts += text[start:first], MASK
        start = last
    return "".join(parts) + text[start:]
