"""Prints rows as a table or as CSV."""

from __future__ import annotations

import csv
import sys
from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gateway.text import visible

Row = Mapping[str, object]

_WIDTH_WHEN_PIPED = 200
_LONGEST_UNROUNDED_NUMBER = 11


def print_csv(columns: Sequence[str], rows: Sequence[Row]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(columns)
    for row in rows:
        writer.writerow(_csv_cell(row[column]) for column in columns)


def _csv_cell(value: object) -> object:
    """A leading apostrophe makes a spreadsheet take a cell as text, and not run or round it."""
    if isinstance(value, str) and (_looks_like_formula(value) or _is_long_number(value)):
        return f"'{value}"
    return value


def _looks_like_formula(text: str) -> bool:
    return text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))


def _is_long_number(text: str) -> bool:
    """Discord's ids and Slack's timestamps are such numbers."""
    return len(text) > _LONGEST_UNROUNDED_NUMBER and text.replace(".", "").isdigit()


def print_table(title: str, rows: Sequence[Row]) -> None:
    """The keys of the first row give the headings."""
    table = Table(title=title, title_justify="left", title_style="bold", box=None, pad_edge=False)
    for column in rows[0]:
        table.add_column(column.replace("_", " ").capitalize(), overflow="fold")
    for row in rows:
        cells = [_table_cell(value) for value in row.values()]
        table.add_row(*cells)
    console = Console(width=None if sys.stdout.isatty() else _WIDTH_WHEN_PIPED)
    console.print(table)
    console.print()


def _table_cell(value: object) -> Text:
    if value is None:
        return Text()
    return Text(visible(str(value)))
