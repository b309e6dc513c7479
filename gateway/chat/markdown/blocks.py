"""Read Markdown as a flat run of prose, code and tables."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.token import Token

# The parser is quadratic on some input, so it sees this many lines at a time.
_WINDOW = 400
_MAX_LEVEL = 18  # its limit is 20, and a list takes two
_MAX_PADDING = 60
_LANGUAGE = re.compile(r"[\w+#.-]{0,30}", re.ASCII)
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_CELL_MARKUP = re.compile(r"`([^`]+)`|(?<![^\s(])\*\*([^*`]+)\*\*(?!\w)")


@dataclass(frozen=True)
class Block:
    kind: Literal["prose", "heading", "code", "table"]  # a rule counts as a heading
    text: str
    gap: str = "\n"  # what parts it from the block before
    language: str = ""


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    parser.block.ruler.push("end_quote", _ends_quote, {"alt": ["blockquote"]})
    parser.block.ruler.before("blockquote", "too_deep", _too_deep)
    return parser.disable(["inline", "text_join", "reference"])


def _ends_quote(state: StateBlock, line: int, end: int, probing: bool) -> bool:
    """A quotation ends at its first line without `>`. Looking further is what costs the most."""
    return probing and state.parentType == "blockquote"


def _too_deep(state: StateBlock, line: int, end: int, probing: bool) -> bool:
    """Pass over one line. At its own limit of nesting, the parser would pass over all the rest."""
    if deep := state.level >= _MAX_LEVEL:
        state.line = line + 1
    return deep


def blocks(text: str) -> Iterator[Block]:
    """Code nested in a list or a quotation is lifted out, so that it can be cut anywhere."""
    lines = text.split("\n")
    start = 0
    while start < len(lines):
        end = min(start + _WINDOW, len(lines))
        tokens = _parser().parse("\n".join(lines[start:end]) + "\n")
        spans = [
            (start + token.map[0], start + token.map[1], token)
            for token in tokens
            if token.map and (token.level == 0 or token.type in ("fence", "table_open"))
        ]
        if end < len(lines):  # the last block may go on: leave it for the next window
            whole = [a for a, _, token in spans if token.level == 0 and a > start]
            end = max(whole or [a for a, b, _ in spans if a > start and b == end] or [end])
        kind: Literal["prose", "heading"] = "prose"
        for first, last, token in spans:
            if first >= end:
                break
            yield from _text(kind, lines, start, first)
            start, kind = first, "heading" if token.type in ("heading_open", "hr") else "prose"
            if token.type == "fence":
                start = _fence_end(lines, first, token.markup) if token.level == 0 else last
                yield from _fenced(lines, first, start, token)
            elif token.type == "code_block":
                start = last
                yield Block("code", token.content.removesuffix("\n"), _gap(lines, first))
            elif token.type == "table_open" and not lines[first + 1].lstrip().startswith(">"):
                start = last
                while end <= start < len(lines) and lines[start].lstrip().startswith("|"):
                    start += 1
                rows = "\n".join(line.strip() for line in lines[first:start])
                yield Block("table", rows, "\n\n")
        yield from _text(kind, lines, start, end)
        start = max(start, end)


def _gap(lines: list[str], first: int) -> str:
    return "\n" if lines[first - 1].strip() else "\n\n"


def _text(
    kind: Literal["prose", "heading"], lines: list[str], first: int, last: int
) -> Iterator[Block]:
    while first < last and not lines[first].strip():
        first += 1
    if first < last:
        yield Block(kind, "\n".join(lines[first:last]).rstrip(), _gap(lines, first))


def _fence_end(lines: list[str], first: int, marker: str) -> int:
    """The line after a top-level fence, which may lie beyond the window."""
    return next(
        (n + 1 for n in range(first + 1, len(lines)) if _closes(lines[n], marker)), len(lines)
    )


def _closes(line: str, marker: str) -> bool:
    bare = line[:3].lstrip(" ") + line[3:]
    return bare.startswith(marker) and not bare.lstrip(marker[0]).strip(" \t")


def _fenced(lines: list[str], first: int, last: int, token: Token) -> Iterator[Block]:
    before, _, info = lines[first].partition(token.markup)
    code = token.content.removesuffix("\n")
    if last - first > _WINDOW:
        code = "\n".join(lines[first + 1 : last - _closes(lines[last - 1], token.markup)])
    language = info.strip() if _LANGUAGE.fullmatch(info.strip()) else ""
    # A list marker, or a caption where the language should be, is text too.
    if caption := f"{before.strip(' >')} {'' if language else info}".strip():
        yield Block("prose", caption, _gap(lines, first))
    yield Block("code", code, "\n" if caption else _gap(lines, first), language)


def cells(row: str) -> list[str]:
    parts = _CELL_BORDER.split(row.removeprefix("|"))
    if len(parts) > 1 and not parts[-1]:
        parts.pop()
    return [part.strip().replace("\\|", "|") for part in parts]


def aligned(table: str) -> str:
    """A table as monospace text, with its columns lined up as a terminal would show them."""
    from wcwidth import wcswidth

    def width(cell: str) -> int:
        return len(cell) if cell.isascii() or len(cell) > 4 * _MAX_PADDING else wcswidth(cell)

    head, rules, *body = (cells(row.replace("\t", " ")) for row in table.split("\n"))
    rows = [[_CELL_MARKUP.sub(r"\1\2", cell) for cell in row] for row in (head, *body)]
    widths = [1] * max(map(len, rows))
    for row in rows:
        for column, cell in enumerate(row):
            widths[column] = max(widths[column], min(width(cell), _MAX_PADDING))

    def pad(column: int, cell: str) -> str:
        spaces = " " * (widths[column] - width(cell))
        right = column < len(rules) and rules[column].endswith(":") and rules[column][0] != ":"
        return spaces + cell if right else cell + spaces

    lines = [" | ".join(pad(*cell) for cell in enumerate(row)).rstrip() for row in rows]
    lines.insert(1, "-+-".join("-" * size for size in widths))
    return "\n".join(lines)
