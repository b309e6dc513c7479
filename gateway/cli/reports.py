"""`status`, `audit` and `backup`, which read the database even while a daemon runs."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, fields
from datetime import datetime
from pathlib import Path
from typing import Any

from gateway.cli.loading import load
from gateway.cli.report_options import Period, ReportFormat
from gateway.cli.tables import Row, print_csv, print_table
from gateway.cli.workers import survey_workers
from gateway.masking import Masker
from gateway.model.runner import HostInfo
from gateway.settings import Settings
from gateway.store import outbox, reports
from gateway.store.database import Database
from gateway.store.errors import StoreError
from gateway.store.locks import daemon_holding
from gateway.store.migrate import back_up
from gateway.text import money, one_line, short_commit

_MOST_PAUSED_TURNS_SHOWN = 20
_STATUS_REQUEST_WIDTH = 60
_AUDIT_REQUEST_WIDTH = 100


async def status(env_file: Path | None, as_json: bool) -> None:
    settings = load(env_file, quiet=True)
    daemon = daemon_holding(settings.data_dir)
    async with open_database(settings) as db:
        troubles = _masked_rows(settings, await db.read(reports.present_troubles, bool(daemon)))
        turns = _masked_rows(settings, await db.read(reports.open_turns))
        paused = _masked_rows(settings, await db.read(reports.paused_turns))
        unsent = await db.read(outbox.unsent_count)
    workers = _masked_rows(settings, await _find_workers(settings))
    for worker in workers:
        del worker["problems"]  # the daemon lists them among its troubles

    if as_json:
        report = {
            "daemon": daemon,
            "turns": turns,
            "unsent": unsent,
            "workers": workers,
            "paused": paused,
            "troubles": troubles,
        }
        print(json.dumps(report))
        return
    state = f"running ({daemon})" if daemon else "not running"
    print(f"The daemon is {state}. Open turns: {len(turns)}. Unsent posts: {unsent}.")
    if troubles:
        print_table("Degraded" if daemon else "Degraded when it last ran", troubles)
    _print_turns("", turns)
    latest = paused[-_MOST_PAUSED_TURNS_SHOWN:]
    _print_turns(f"Waiting for Continue: the latest {len(latest)} of {len(paused)}", latest)
    if workers:
        for worker in workers:
            worker["backends"] = ", ".join(worker["backends"])
        print_table("Workers", workers)
    elif settings.temporal_address:
        print("No worker can be seen.")


def _print_turns(title: str, turns: list[dict[str, Any]]) -> None:
    for turn in turns:
        turn["request"] = one_line(turn["request"], _STATUS_REQUEST_WIDTH)
    if turns:
        print_table(title, turns)


async def _find_workers(settings: Settings) -> list[HostInfo]:
    if not settings.temporal_address:
        return []
    survey = await survey_workers(settings)
    return survey.workers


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
    wanted = reports.AuditFilter(
        person=person,
        channel=channel,
        file=file,
        since=_microseconds(period.start),
        until=_microseconds(period.end),
    )
    settings = load(env_file, quiet=True)
    async with open_database(settings) as db:
        rows = _masked_rows(settings, await db.read(reports.audit, wanted))

    if report_format is ReportFormat.JSON:
        print(json.dumps(rows))
    elif report_format is ReportFormat.CSV:
        print_csv(_field_names(reports.AuditRow), rows)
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
        "request": one_line(request, _AUDIT_REQUEST_WIDTH),
        "result": row["result"],
        "decided_by": row["decided_by"],
        "cost": turn_cost,
        "commit": short_commit(row["commit"]),
    }


def backup(env_file: Path | None, file: Path) -> None:
    settings = load(env_file, quiet=True)
    back_up(settings.database, file)
    print(f"Copied {settings.database} to {file}.")


@asynccontextmanager
async def open_database(settings: Settings) -> AsyncIterator[Database]:
    """A report never creates a database, since an empty one would hide a wrong DATA_DIR."""
    if not settings.database.exists():
        raise StoreError(
            f"There is no database at {settings.database}: nothing has run yet, "
            "or DATA_DIR is not the daemon's."
        )
    database = Database(settings.database)
    async with database:
        yield database


def _masked_rows(settings: Settings, records: Sequence[Any]) -> list[dict[str, Any]]:
    """Dataclasses as dicts, with any secret in their text fields masked."""
    masker = Masker(settings.secrets())
    rows = [asdict(record) for record in records]
    for row in rows:
        for name, value in row.items():
            if isinstance(value, str):
                row[name] = masker.mask(value)
    return rows


def _field_names(record_type: type) -> list[str]:
    return [field.name for field in fields(record_type)]


def _microseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1e6)
