"""Prints checks as a table."""

from __future__ import annotations

import sys

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gateway.cli.printing import without_control_characters
from gateway.masking import Masker
from gateway.model.checks import Check

_WIDTH_WHEN_PIPED = 10_000  # so that each check stays on one line, for grep
_COLOURS = {"ok": "green", "warn": "yellow", "fail": "bold red"}


def print_checks(checks: list[Check], masker: Masker) -> int:
    """Print the table and a summary, and return the exit code."""
    _print_without_padding(_table(checks, masker))
    failures = [check for check in checks if check.state == "fail"]
    if failures:
        print(f"\n{len(failures)} of {len(checks)} checks failed.")
        return 1
    warnings = sum(check.state == "warn" for check in checks)
    print("\nNo check failed." + (f" Warnings: {warnings}." if warnings else ""))
    return 0


def _table(checks: list[Check], masker: Masker) -> Table:
    def cell(text: str) -> Text:
        return Text(without_control_characters(masker.mask(text)))

    table = Table(box=None, pad_edge=False)
    for heading in ("Check", "State", "Detail", "Fix"):
        table.add_column(heading, overflow="fold")
    for check in checks:
        state = Text(check.state, style=_COLOURS[check.state])
        fix = "" if check.state == "ok" else check.fix
        table.add_row(cell(check.name), state, cell(check.detail), cell(fix))
    return table


def _print_without_padding(table: Table) -> None:
    """Rich pads every line with spaces to the width of the table."""
    console = Console(width=None if sys.stdout.isatty() else _WIDTH_WHEN_PIPED)
    with console.capture() as output:
        console.print(table)
    for line in output.get().splitlines():
        print(line.rstrip())
