"""Renders Markdown for a platform, in chunks that each fit one message.

The text is read as blocks. A block that is too long is cut into pieces, and the pieces are packed
into chunks. All of it takes time in proportion to the text's length.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from gateway.chat.markdown import tables
from gateway.chat.markdown.blocks import Block, BlockKind, read_blocks
from gateway.chat.markdown.dialect import MarkdownDialect, escape_code_block, escape_prose
from gateway.chat.markdown.links import without_local_links
from gateway.chat.text import utf16_length
from gateway.text import fence_for

_MAX_SIMPLE_LINES = 20
_MAX_NATIVE_ROWS = 100
_MAX_NATIVE_COLUMNS = 20
_CODE_BLOCK_OR_TABLE = re.compile(r"```|~~~|\||^(?: {4}| *\t)", re.MULTILINE)
_LONGEST_SEPARATOR = len("\n\n")


def split(text: str, dialect: MarkdownDialect, reserve: int = 0) -> list[str]:
    """Chunks that each leave `reserve` of the limit free. Blank text gives none."""
    room = dialect.limit - reserve
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd").rstrip()

    if _is_simple(text, room):  # most posts are, and they need not load the parser
        chunk = escape_prose(without_local_links(text.lstrip("\n")), dialect)
        if utf16_length(chunk) <= room:
            return [chunk] if chunk else []

    packer = _Packer(room, dialect.max_parts)
    for block in read_blocks(text):
        if block.kind is not BlockKind.CODE:
            block = replace(block, text=without_local_links(block.text))
        if block.kind is BlockKind.TABLE and not _is_native_table(block.text, dialect, room):
            block = replace(block, kind=BlockKind.CODE, text=tables.aligned(block.text))
        _pack_block(block, packer, dialect)
    return packer.finish()


def _is_simple(text: str, room: int) -> bool:
    return (
        len(text) <= room
        and text.count("\n") < _MAX_SIMPLE_LINES
        and not _CODE_BLOCK_OR_TABLE.search(text)
    )


def _is_native_table(table: str, dialect: MarkdownDialect, room: int) -> bool:
    """Whether the platform can draw this table itself, in one message."""
    header = table.partition("\n")[0]
    return (
        dialect.native_tables
        and table.count("\n") <= _MAX_NATIVE_ROWS
        and len(tables.cells(header)) <= _MAX_NATIVE_COLUMNS
        and utf16_length(escape_prose(table, dialect)) <= room
    )


class _Packer:
    """Fills chunks with rendered pieces, in order. Only the last chunk is still open."""

    def __init__(self, room: int, max_parts: int | None) -> None:
        self.room = room
        self._max_parts = max_parts
        self._chunks: list[list[str]] = [[]]  # each holds pieces, and separators between them
        self._free = 0  # of the open chunk; the first piece opens one
        self._parts = 0
        self._ends_in_heading = False

    def room_for_first_piece(self, length: int, separator: str) -> int:
        """A block that must be cut anyway starts in the open chunk, to stay with its heading."""
        if length > self.room and self._free > self.room // 4:
            return self._free - len(separator)
        return self.room

    def add(self, piece: str, block: Block, *, in_new_chunk: bool) -> None:
        size = utf16_length(piece)
        fits = len(block.separator) + size <= self._free and self._parts != self._max_parts
        if in_new_chunk or not fits:
            self._open_chunk(size)

        chunk = self._chunks[-1]
        if chunk:
            chunk.append(block.separator)
            self._free -= len(block.separator)
        chunk.append(piece)
        self._free -= size
        if block.kind is not BlockKind.PROSE:
            self._parts += 1
        self._ends_in_heading = block.kind is BlockKind.HEADING

    def finish(self) -> list[str]:
        texts = ["".join(chunk).rstrip("\n") for chunk in self._chunks]
        return [text for text in texts if text.strip()]

    def _open_chunk(self, next_size: int) -> None:
        """A heading at the end of the last chunk moves along, if it fits with the next piece."""
        previous = self._chunks[-1]
        self._chunks.append([])
        self._free = self.room
        self._parts = 0
        if self._ends_in_heading:
            heading_size = utf16_length(previous[-1])
            if heading_size + _LONGEST_SEPARATOR + next_size <= self.room:
                self._chunks[-1].append(previous.pop())
                self._free -= heading_size
                self._parts = 1


def _pack_block(block: Block, packer: _Packer, dialect: MarkdownDialect) -> None:
    if block.kind is BlockKind.CODE:
        source = escape_code_block(block.text, dialect)
        render = partial(_fenced, fence=fence_for(source), language=block.language)
    else:
        source = block.text
        render = partial(escape_prose, dialect=dialect)

    first_room = packer.room_for_first_piece(len(source), block.separator)
    for number, piece in enumerate(_cut(source, render, first_room, packer.room)):
        packer.add(piece, block, in_new_chunk=number > 0)


def _fenced(code: str, fence: str, language: str) -> str:
    return f"{fence}{language}\n{code}\n{fence}"


def _cut(
    source: str, render: Callable[[str], str], first_room: int, later_room: int
) -> Iterator[str]:
    """Cut a block's source into pieces, each rendered so that it can stand alone."""
    start = 0
    room = first_room
    while True:
        piece, end = _next_piece(source, start, render, room)
        yield piece
        if end == len(source):
            return
        start = end + 1 if source[end] == "\n" else end
        room = later_room


def _next_piece(
    source: str, start: int, render: Callable[[str], str], room: int
) -> tuple[str, int]:
    """A rendered piece that fits the room, and where in the source it ends."""
    length = room
    while True:
        end = _best_end(source, start, length)
        piece = render(source[start:end])
        size = utf16_length(piece)
        if size <= room or length == 1:
            return piece, end
        # Rendering made it too long. Take less, in proportion.
        length = max(1, (end - start) * room // size)


def _best_end(source: str, start: int, length: int) -> int:
    """Where to end a piece of at most this length.

    That is the end of a line if there is one. Otherwise it is in the piece's second half: after a
    word and outside a code span, as far as that is possible.
    """
    end = start + length
    if end >= len(source):
        return len(source)

    line_end = source.rfind("\n", start + 1, end + 1)
    if line_end != -1:
        return line_end

    middle = start + length // 2
    ends_in_code_span = source.count("`", start, end) % 2 == 1
    if ends_in_code_span:
        opener = source.rfind("`", middle + 1, end)
        if opener != -1:
            end = opener

    space = source.rfind(" ", middle, end)
    return end if space == -1 else space + 1
