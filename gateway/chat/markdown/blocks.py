"""Reads Markdown as a flat sequence of prose, headings, code and tables."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.token import Token

# The parser is quadratic on some input, so it sees a window of this many lines at a time.
_WINDOW = 400
_MAX_NESTING = 18  # the parser's own limit is 20, and a list takes two levels
_LANGUAGE = re.compile(r"[\w+#.-]{0,30}", re.ASCII)


class BlockKind(StrEnum):
    PROSE = "prose"
    HEADING = "heading"  # a horizontal rule counts as one
    CODE = "code"
    TABLE = "table"


@dataclass(frozen=True)
class Block:
    kind: BlockKind
    text: str  # for code, without its fence
    separator: str = "\n"  # the line breaks between it and the block before
    language: str = ""


def read_blocks(text: str) -> Iterator[Block]:
    """Code nested in a list or a quotation is lifted out, so that it can be cut anywhere."""
    return _BlockReader(text).read()


@dataclass(frozen=True)
class _Span:
    """Something that the parser found, from the line `start` to the line before `end`."""

    start: int
    end: int
    token: Token

    @property
    def top_level(self) -> bool:
        return self.token.level == 0


class _BlockReader:
    """Walks through a text's lines, one window at a time."""

    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        self._position = 0  # the first line that is in no block yet

    def read(self) -> Iterator[Block]:
        while self._position < len(self._lines):
            yield from self._read_window()

    def _read_window(self) -> Iterator[Block]:
        window_end = min(self._position + _WINDOW, len(self._lines))
        spans = self._parse(window_end)
        if window_end < len(self._lines):
            window_end = self._start_of_unfinished_block(spans, window_end)

        # Prose and headings are read late: they reach to where the next span starts.
        text_kind = BlockKind.PROSE
        for span in spans:
            if span.start >= window_end:
                break
            yield from self._read_text(text_kind, span.start)
            self._position = span.start
            text_kind = BlockKind.PROSE
            match span.token.type:
                case "heading_open" | "hr":
                    text_kind = BlockKind.HEADING
                case "fence":
                    yield from self._read_fence(span)
                case "code_block":
                    yield self._read_indented_code(span)
                case "table_open" if not self._is_quoted_table(span):
                    yield self._read_table(span, window_end)
        yield from self._read_text(text_kind, window_end)
        self._position = max(self._position, window_end)  # a fence or a table may reach further

    def _parse(self, window_end: int) -> list[_Span]:
        """The window's top-level blocks, and its fences and tables at any depth."""
        offset = self._position
        spans = []
        for token in _parser().parse("\n".join(self._lines[offset:window_end]) + "\n"):
            if token.map and (token.level == 0 or token.type in ("fence", "table_open")):
                start, end = token.map
                spans.append(_Span(offset + start, offset + end, token))
        return spans

    def _start_of_unfinished_block(self, spans: list[_Span], window_end: int) -> int:
        """A window's last block may go on beyond it, and is better left to the next window."""
        later = [span for span in spans if span.start > self._position]
        top_level_starts = [span.start for span in later if span.top_level]
        if top_level_starts:
            return max(top_level_starts)
        # One block fills the window, such as a long list. Spare a fence or a table inside it.
        nested_starts = [span.start for span in later if span.end == window_end]
        return max(nested_starts, default=window_end)

    def _read_text(self, kind: BlockKind, end: int) -> Iterator[Block]:
        """The lines up to `end` as one block, unless they are all blank."""
        start = self._position
        while start < end and not self._lines[start].strip():
            start += 1
        if start < end:
            text = "\n".join(self._lines[start:end]).rstrip()
            yield Block(kind, text, self._separator_before(start))

    def _read_indented_code(self, span: _Span) -> Block:
        self._position = span.end
        code = span.token.content.removesuffix("\n")
        return Block(BlockKind.CODE, code, self._separator_before(span.start))

    def _read_fence(self, span: _Span) -> Iterator[Block]:
        end = self._end_of_fence(span)
        self._position = end

        before_fence, _, info = self._lines[span.start].partition(span.token.markup)
        language = info.strip() if _LANGUAGE.fullmatch(info.strip()) else ""
        # A list marker before the fence is text too, and so are words in place of a language.
        list_marker = before_fence.strip(" >")
        words = "" if language else info
        caption = f"{list_marker} {words}".strip()

        separator = self._separator_before(span.start)
        if caption:
            yield Block(BlockKind.PROSE, caption, separator)
            separator = "\n"
        yield Block(BlockKind.CODE, self._fenced_code(span, end), separator, language)

    def _end_of_fence(self, span: _Span) -> int:
        """The line after a fenced block. A top-level one is followed beyond the window."""
        if not span.top_level:
            return span.end
        for number in range(span.start + 1, len(self._lines)):
            if _closes_fence(self._lines[number], span.token.markup):
                return number + 1
        return len(self._lines)

    def _fenced_code(self, span: _Span, end: int) -> str:
        if end - span.start <= _WINDOW:
            return span.token.content.removesuffix("\n")
        # The parser saw only its beginning.
        if _closes_fence(self._lines[end - 1], span.token.markup):
            end -= 1
        return "\n".join(self._lines[span.start + 1 : end])

    def _is_quoted_table(self, span: _Span) -> bool:
        return self._lines[span.start + 1].lstrip().startswith(">")

    def _read_table(self, span: _Span, window_end: int) -> Block:
        end = span.end
        if end >= window_end:  # it may have more rows than the parser saw
            while end < len(self._lines) and self._lines[end].lstrip().startswith("|"):
                end += 1
        self._position = end
        rows = [line.strip() for line in self._lines[span.start : end]]
        return Block(BlockKind.TABLE, "\n".join(rows), "\n\n")

    def _separator_before(self, line_number: int) -> str:
        return "\n" if self._lines[line_number - 1].strip() else "\n\n"


def _closes_fence(line: str, fence: str) -> bool:
    """Whether the line holds only this fence or a longer one, after three spaces at most."""
    unindented = line[:3].lstrip(" ") + line[3:]
    return unindented.startswith(fence) and not unindented.lstrip(fence[0]).strip(" \t")


@cache
def _parser() -> MarkdownIt:
    """A parser of blocks alone, with two rules of ours."""
    from markdown_it import MarkdownIt  # slow to import

    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    parser.block.ruler.push("end_quote", _end_quotation, {"alt": ["blockquote"]})
    parser.block.ruler.before("blockquote", "too_deep", _skip_line_if_too_deep)
    return parser.disable(["inline", "text_join", "reference"])


def _end_quotation(state: StateBlock, line: int, end: int, probing: bool) -> bool:
    """End a quotation at its first line without `>`. Looking further is the slowest part."""
    return probing and state.parentType == "blockquote"


def _skip_line_if_too_deep(state: StateBlock, line: int, end: int, probing: bool) -> bool:
    """Skip one line. At its own limit of nesting, the parser would skip all the rest."""
    if state.level < _MAX_NESTING:
        return False
    state.line = line + 1
    return True
