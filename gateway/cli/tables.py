"""Rows as a table or as CSV."""

from __future__ import annotations

import csv
import sys
from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gateway.cli.terminal_io import harmless

Row = Mapping[str, object]


def _cell(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, and rounds one of many digits."""
    if isinstance(value, str):
        is_long_number = len(value) > 11 and value.replace(".", "").isdigit()
        if is_long_number or value.lstrip()[:1] in tuple("=+-@") or value[:1] in ("\t", "\r"):
            return f"'{value}"
    return value


def print_csv(columns: Sequence[str], rows: Sequence[Row]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(columns)
    writer.writerows([_cell(row[column]) for column in columns] for row in rows)


def print_table(title: str, rows: Sequence[Row]) -> None:
    table = Table(title=title, title_justify="left", title_style="bold", box=None, pad_edge=False)
    for column in rows[0]:
        table.add_column(column.replace("_", " ").capitalize(), overflow="fold")
    for row in rows:
        table.add_row(*(Text(harmless("" if v is None else str(v))) for v in row.values()))
    console = Console(width=None if sys.stdout.isatty() else 200)
    console.print(table)
    console.print()
