"""Render Markdown for a platform, in chunks that each fit one message."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from gateway.chat.markdown.blocks import Block, aligned, blocks, cells

ZERO_WIDTH = "\u200b"

_MAX_NATIVE_ROWS = 100
_MAX_NATIVE_COLUMNS = 20
_STRUCTURE = re.compile(r"```|~~~|\||^(?: {4}| *\t)", re.MULTILINE)
_TICKS = re.compile(r"`+")
_ESCAPE_OR_TICKS = re.compile(r"\\.|`+")
_TOO_MANY_TICKS = re.compile(r"`{12}(?=`)")
_TILDE_FENCE = re.compile(r"^([ \t>*+\-\d.)]*+)~~~")


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


@dataclass(frozen=True, kw_only=True)
class MarkdownDialect:
    """How a platform takes Markdown. Chunks are measured after escaping."""

    limit: int
    prose: Callable[[str], str]  # escapes part of one line, outside code
    code: Callable[[str], str]  # escapes what is inside a fence or a code span
    count: Callable[[str], int] = utf16_length
    native_tables: bool = False  # otherwise, and when too big, they are aligned in monospace
    max_parts: int | None = None  # headings, rules, tables and fences in one message


def split(text: str, dialect: MarkdownDialect, reserve: int = 0) -> list[str]:
    """Chunks that each leave `reserve` of the limit free. Blank text gives none."""
    room = dialect.limit - reserve
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd").rstrip()
    if len(text) <= room and text.count("\n") < 20 and not _STRUCTURE.search(text):
        plain = _prose(dialect, text.lstrip("\n"))
        if dialect.count(plain) <= room:
            return [plain] if plain else []

    chunks: list[list[str]] = []
    left = parts = 0
    heading = False  # the open chunk ends in one
    for block in blocks(text):
        if block.kind == "table" and not _is_native(block.text, dialect, room):
            block = replace(block, kind="code", text=aligned(block.text))
        source, render = _renderer(block, dialect)
        # What must be cut anyway starts in the open chunk, so that it stays with its heading.
        first = left - len(block.gap) if len(source) > room and left > room // 4 else room
        for number, piece in enumerate(_cut(source, render, dialect.count, first, room)):
            size = dialect.count(piece)
            if number or len(block.gap) + size > left or parts == dialect.max_parts:
                chunks.append([])
                left, parts = room, 0
                if heading and (title := dialect.count(chunks[-2][-1])) + 2 + size <= room:
                    chunks[-1].append(chunks[-2].pop())
                    left, parts = room - title, 1
            gap = block.gap if chunks[-1] else ""
            chunks[-1] += (gap, piece)
            left -= len(gap) + size
            parts += block.kind != "prose"
            heading = block.kind == "heading"
    return [chunk for pieces in chunks if (chunk := "".join(pieces).rstrip("\n")).strip()]


def _is_native(table: str, dialect: MarkdownDialect, room: int) -> bool:
    return (
        dialect.native_tables
        and table.count("\n") <= _MAX_NATIVE_ROWS
        and len(cells(table.partition("\n")[0])) <= _MAX_NATIVE_COLUMNS
        and dialect.count(_prose(dialect, table)) <= room
    )


def _renderer(block: Block, dialect: MarkdownDialect) -> tuple[str, Callable[[str], str]]:
    """The text to cut, and what makes a piece of it stand alone."""
    if block.kind != "code":
        return block.text, partial(_prose, dialect)
    code = _TOO_MANY_TICKS.sub(rf"\g<0>{ZERO_WIDTH}", dialect.code(block.text))
    fence = "`" * max(3, 1 + max(map(len, _TICKS.findall(code)), default=0))
    return code, lambda piece: f"{fence}{block.language}\n{piece}\n{fence}"


def _cut(
    text: str, render: Callable[[str], str], count: Callable[[str], int], room: int, later: int
) -> Iterator[str]:
    """Rendered pieces: the first within `room`, the others within `later`."""
    start = 0
    while True:
        take = room
        while True:
            end = _boundary(text, start, take)
            piece = render(text[start:end])
            if (size := count(piece)) <= room or take == 1:
                break
            take = max(1, (end - start) * room // size)
        yield piece
        if end == len(text):
            return
        start, room = end + (text[end] == "\n"), later


def _boundary(text: str, start: int, take: int) -> int:
    """The end of a line if there is one, else of a word outside a code span, else anywhere."""
    end = start + take
    if end >= len(text):
        return len(text)
    if (line := text.rfind("\n", start + 1, end + 1)) > 0:
        return line
    half = start + take // 2
    if text.count("`", start, end) % 2 and (tick := text.rfind("`", half + 1, end)) > 0:
        end = tick
    return text.rfind(" ", half, end) + 1 or end


def _prose(dialect: MarkdownDialect, text: str) -> str:
    return "\n".join(
        _TILDE_FENCE.sub(r"\1\\~~~", "".join(_inline(dialect, line))) for line in text.split("\n")
    )


def _inline(dialect: MarkdownDialect, line: str) -> Iterator[str]:
    """A line's prose and code spans, each escaped its own way. No stray run opens a fence."""
    done = 0
    if "`" in line:
        runs: defaultdict[int, deque[int]] = defaultdict(deque)
        for run in _TICKS.finditer(line):
            runs[len(run[0])].append(run.start())
        position = 0
        while opener := _ESCAPE_OR_TICKS.search(line, position):
            ticks, position = opener[0], opener.end()
            if ticks[0] != "`":
                continue
            closers = runs[len(ticks)]
            while closers and closers[0] < position:
                closers.popleft()
            if closers:
                yield dialect.prose(line[done : opener.start()])
                yield ticks + dialect.code(line[position : closers[0]]) + ticks
                done = position = closers[0] + len(ticks)
            elif len(ticks) >= 3:
                yield dialect.prose(line[done : opener.start()]) + "\\`" * len(ticks)
                done = position
    yield dialect.prose(line[done:])
