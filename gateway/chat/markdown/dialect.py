"""How a platform takes Markdown, and the escaping of prose and code for it."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gateway.chat.text import BACKTICKS, ZERO_WIDTH

_ESCAPE_OR_BACKTICKS = re.compile(r"\\.|`+")
_TOO_MANY_BACKTICKS = re.compile(r"`{12}(?=`)")
_TILDE_FENCE = re.compile(r"^([ \t>*+\-\d.)]*+)~~~")


@dataclass(frozen=True, kw_only=True)
class MarkdownDialect:
    """A platform's limits on a message, and its ways of escaping."""

    limit: int  # the `utf16_length` of one message, after escaping
    prose: Callable[[str], str]  # escapes part of one line, outside code
    code: Callable[[str], str]  # escapes what is inside a fence or a code span
    native_tables: bool = False  # otherwise, and when too big, they are aligned in monospace
    max_parts: int | None = None  # headings, rules, tables and fences in one message


def escape_code_block(code: str, dialect: MarkdownDialect) -> str:
    """Escape the code, and break up long rows of backticks so that its fence can stay short."""
    return _TOO_MANY_BACKTICKS.sub(rf"\g<0>{ZERO_WIDTH}", dialect.code(code))


def escape_prose(text: str, dialect: MarkdownDialect) -> str:
    """Escape text that holds no code block, so that nothing in it can open one."""
    lines = []
    for line in text.split("\n"):
        escaped = "".join(_escaped_parts(line, dialect))
        lines.append(_TILDE_FENCE.sub(r"\1\\~~~", escaped))
    return "\n".join(lines)


def code_spans(line: str) -> Iterator[slice]:
    """Where a line's code spans are, with their backticks."""
    for opener, closer in _openers(line):
        if closer is not None:
            yield slice(opener.start(), closer + len(opener[0]))


def _escaped_parts(line: str, dialect: MarkdownDialect) -> Iterator[str]:
    """A line's prose and its code spans, each escaped in its own way."""
    if "`" not in line:
        yield dialect.prose(line)
        return

    prose_start = 0
    for opener, closer in _openers(line):
        backticks = opener[0]
        if closer is not None:
            yield dialect.prose(line[prose_start : opener.start()])
            yield backticks + dialect.code(line[opener.end() : closer]) + backticks
            prose_start = closer + len(backticks)
        elif len(backticks) >= 3:  # they close nowhere, and would be read as a fence
            yield dialect.prose(line[prose_start : opener.start()])
            yield "\\`" * len(backticks)
            prose_start = opener.end()
    yield dialect.prose(line[prose_start:])


def _openers(line: str) -> Iterator[tuple[re.Match[str], int | None]]:
    """Each row of backticks outside code, and where the row that closes it starts, if any does."""
    closers = _Closers(line)
    position = 0
    while opener := _ESCAPE_OR_BACKTICKS.search(line, position):
        position = opener.end()
        if opener[0].startswith("\\"):
            continue
        closer = closers.find(len(opener[0]), position)
        yield opener, closer
        if closer is not None:
            position = closer + len(opener[0])


class _Closers:
    """The rows of backticks in a line, by length.

    Searching the line afresh for each opener would take quadratic time.
    """

    def __init__(self, line: str) -> None:
        self._starts: defaultdict[int, deque[int]] = defaultdict(deque)
        for row in BACKTICKS.finditer(line):
            self._starts[len(row[0])].append(row.start())

    def find(self, length: int, position: int) -> int | None:
        """Where the next row of this length starts. `position` must never move backwards."""
        starts = self._starts[length]
        while starts and starts[0] < position:
            starts.popleft()
        return starts[0] if starts else None
