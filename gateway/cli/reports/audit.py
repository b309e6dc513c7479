"""`threadhand audit`: who asked for what, what ran, and who allowed it."""

from __future__ import annotations

import json
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Any

from gateway.cli.loading import load_and_start_log
from gateway.cli.reports.options import Period, ReportFormat
from gateway.cli.reports.reading import masked_rows, open_database
from gateway.cli.reports.tables import Row, print_csv, print_table
from gateway.store import audit as stored_audit
from gateway.store.audit import AuditFilter, AuditRow
from gateway.text import money, one_line, short_commit

_REQUEST_WIDTH = 100


async def audit(
    env_file: Path | None,
    *,
    person: str,
    channel: str,
    file: str,
    since: str,
    until: str,
    as_json: bool,
    as_csv: bool,
) -> None:
    report_format = ReportFormat.from_flags(as_json, as_csv)
    period = Period.from_options(since, until)
    wanted = AuditFilter(
        person=person,
        channel=channel,
        file=file,
        since=_microseconds(period.start),
        until=_microseconds(period.end),
    )
    settings = load_and_start_log(env_file, quiet=True)
    async with open_database(settings) as db:
        rows = masked_rows(settings, await db.read(stored_audit.rows, wanted))

    if report_format is ReportFormat.JSON:
        print(json.dumps(rows))
    elif report_format is ReportFormat.CSV:
        print_csv([field.name for field in fields(AuditRow)], rows)
    elif not rows:
        print("No turn matches.")
    else:
        print_table("", [_audit_table_row(row) for row in rows])


def _audit_table_row(row: dict[str, Any]) -> Row:
    """A tool call stands below its turn, and does not repeat what the turn's row shows."""
    if row["tool"]:
        arrow = "↳ sub-agent:" if row["subagent"] else "↳"
        request = f"{arrow} {row['step']}"
        turn = person = turn_cost = ""
    else:
        request = row["request"]
        turn = row["turn"]
        person = row["name"] or row["person"]
        turn_cost = money(row["cost_usd"]) if row["backend"] else ""
    return {
        "time": row["time"],
        "turn": turn,
        "person": person,
        "request": one_line(request, _REQUEST_WIDTH),
        "result": row["result"],
        "decided_by": row["decided_by"],
        "cost": turn_cost,
        "commit": short_commit(row["commit"]),
    }


def _microseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1e6)
