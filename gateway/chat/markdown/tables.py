"""Markdown tables as monospace text, for where a platform cannot draw them."""

import re
from collections.abc import Callable

_MAX_COLUMN_WIDTH = 60  # a longer cell sticks out, and does not widen its column
_MAX_MEASURED_LENGTH = 4 * _MAX_COLUMN_WIDTH
_CELL_BORDER = re.compile(r"(?<!\\)\|")
# Only escapes that stand for markup, so that a path or a pattern keeps its other backslashes.
_ESCAPE_CODE_OR_BOLD = re.compile(r"\\([\\`*_~\[\]#<])|`([^`]+)`|(?<![^\s(])\*\*([^*`]+)\*\*(?!\w)")


def cells(row: str) -> list[str]:
    """The text of each cell in one line of a table."""
    parts = _CELL_BORDER.split(row.removeprefix("|"))
    if len(parts) > 1 and not parts[-1]:
        parts.pop()
    return [part.strip().replace("\\|", "|") for part in parts]


def _without_markup(cell: str) -> str:
    return _ESCAPE_CODE_OR_BOLD.sub(r"\1\2\3", cell)


def aligned(table: str, as_text: Callable[[str], str] = _without_markup) -> str:
    """A table as monospace text, with its columns lined up as a terminal would show them."""
    header, rules, *body = [cells(line) for line in table.replace("\t", " ").split("\n")]
    rows = [list(map(as_text, row)) for row in (header, *body)]
    widths = _column_widths(rows)
    right_aligned = {
        column
        for column, rule in enumerate(rules)
        if rule.endswith(":") and not rule.startswith(":")
    }
    lines = [_padded_line(row, widths, right_aligned) for row in rows]
    lines.insert(1, "-+-".join("-" * width for width in widths))
    return "\n".join(lines)


def _column_widths(rows: list[list[str]]) -> list[int]:
    widths = [1] * max(map(len, rows))
    for row in rows:
        for column, cell in enumerate(row):
            width = min(_display_width(cell), _MAX_COLUMN_WIDTH)
            widths[column] = max(widths[column], width)
    return widths


def _padded_line(row: list[str], widths: list[int], right_aligned: set[int]) -> str:
    padded = []
    for column, cell in enumerate(row):
        spaces = " " * (widths[column] - _display_width(cell))
        padded.append(spaces + cell if column in right_aligned else cell + spaces)
    return " | ".join(padded).rstrip()


def _display_width(cell: str) -> int:
    if cell.isascii() or len(cell) > _MAX_MEASURED_LENGTH:
        return len(cell)
    from wcwidth import wcswidth  # slow to import

    return wcswidth(cell)
