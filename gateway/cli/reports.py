"""`status`, `usage`, `audit` and `backup`. All work beside a running daemon."""

from __future__ import annotations

import json
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, fields
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from gateway import app
from gateway.cli.loading import load
from gateway.cli.tables import print_csv, print_table
from gateway.hub.overview import cost
from gateway.masking import Masker
from gateway.model.runner import HostInfo
from gateway.settings import Settings, SettingsError
from gateway.store import ledger, outbox, reports
from gateway.store.database import Database, StoreError, back_up
from gateway.store.locks import daemon_holding
from gateway.text import money, one_line

BAR = 24
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@asynccontextmanager
async def _database(settings: Settings) -> AsyncIterator[Database]:
    if not settings.database.exists():
        raise StoreError(
            f"There is no database at {settings.database}: nothing has run yet, "
            "or DATA_DIR is not the daemon's."
        )
    database = Database(settings.database)
    async with database:
        yield database


def _moment(option: str, text: str) -> datetime:
    text = text.strip()
    try:
        if not text:
            return datetime(9999 if option == "--until" else 1970, 1, 1, tzinfo=UTC)
        if age := re.fullmatch(r"(\d+) ?([mhdw])", text.lower()):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        moment = datetime.fromisoformat(text)
        if option == "--until" and len(text) <= len("2026-01-31"):
            moment += timedelta(days=1, microseconds=-1)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        forms = "2026-01-31, 2026-01-31T14:00, or an age such as 12h or 7d"
        raise SettingsError(f"{option}: cannot read {text!r} as a time. Write {forms}.") from None


def _one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise SettingsError("Give --json or --csv, not both.")


def _masked(settings: Settings, items: Sequence[Any]) -> list[dict[str, Any]]:
    mask = Masker(settings.secrets()).mask
    return [{k: mask(v) if isinstance(v, str) else v for k, v in asdict(i).items()} for i in items]


async def _workers(settings: Settings) -> list[HostInfo]:
    if not settings.temporal_address:
        return []
    runner = app.create_runner(settings, settings.data_dir)
    try:
        await runner.open()
        return await runner.hosts()
    finally:
        await runner.close()


async def status(env_file: Path | None, as_json: bool) -> None:
    settings = load(env_file, quiet=True)
    async with _database(settings) as db:
        work, unsent = _masked(settings, await db.read(reports.work)), await db.read(outbox.backlog)
    daemon, workers = daemon_holding(settings.data_dir), _masked(settings, await _workers(settings))
    if as_json:
        print(json.dumps({"daemon": daemon, "turns": work, "unsent": unsent, "workers": workers}))
        return
    state = f"running ({daemon})" if daemon else "not running"
    print(f"The daemon is {state}. Open turns: {len(work)}. Unsent posts: {unsent}.")
    if work:
        print_table("", [row | {"request": one_line(row["request"], 60)} for row in work])
    if workers:
        print_table("Workers", [row | {"backends": ", ".join(row["backends"])} for row in workers])
    elif settings.temporal_address:
        print("No worker can be seen.")


async def usage(
    env_file: Path | None, groupings: list[Any], since: str, until: str, as_json: bool, as_csv: bool
) -> None:
    _one_format(as_json, as_csv)
    days = [
        _moment(*bound).date().isoformat() for bound in (("--since", since), ("--until", until))
    ]
    async with _database(load(env_file, quiet=True)) as db:
        spends = {by: await db.read(ledger.report, by, *days) for by in groupings}
    rows = [{"by": by, **asdict(spend)} for by, group in spends.items() for spend in group]
    if as_json:
        print(json.dumps(rows))
    elif as_csv:
        print_csv(["by", *(field.name for field in fields(ledger.Spend))], rows)
    elif not rows:
        print(f"Nothing was spent since {days[0]}.")
    else:
        for by, group in spends.items():
            print_table(f"By {by}, since {days[0]}", _with_bars(by, group))


def _with_bars(by: str, group: list[ledger.Spend]) -> list[dict[str, object]]:
    """Bars show cost, or tokens when no cost is known."""
    tokens = [spend.prompt_tokens + spend.completion_tokens for spend in group]
    costs = [spend.cost_usd or 0 for spend in group]
    sizes: Sequence[float] = costs if any(costs) else tokens
    return [
        {
            by: spend.name or spend.key,
            "turns": spend.turns,
            "tokens": f"{count:,}",
            "cost": cost(spend),
            "": "█" * round(BAR * size / (max(sizes) or 1)),
        }
        for spend, count, size in zip(group, tokens, sizes, strict=True)
    ]


async def audit(
    env_file: Path | None,
    only: tuple[str, str, str],
    since: str,
    until: str,
    as_json: bool,
    as_csv: bool,
) -> None:
    _one_format(as_json, as_csv)
    start, end = _moment("--since", since).timestamp(), _moment("--until", until).timestamp()
    wanted = reports.AuditFilter(*only, since=int(start * 1e6), until=int(end * 1e6))
    settings = load(env_file, quiet=True)
    async with _database(settings) as db:
        rows = _masked(settings, await db.read(reports.audit, wanted))
    if as_json:
        print(json.dumps(rows))
    elif as_csv:
        print_csv([field.name for field in fields(reports.AuditRow)], rows)
    elif not rows:
        print("No turn matches.")
    else:
        print_table("", [_audit_line(row) for row in rows])


def _audit_line(row: dict[str, Any]) -> dict[str, object]:
    is_call = bool(row["tool"])
    arrow = "↳ sub-agent:" if row["subagent"] else "↳"
    what = f"{arrow} {row['tool']} {row['target']}" if is_call else row["request"]
    return {
        "time": row["time"],
        "turn": "" if is_call else row["turn"],
        "person": "" if is_call else row["name"] or row["person"],
        "request": one_line(what, 100),
        "result": row["result"],
        "decided_by": row["decided_by"],
        "cost": money(row["cost_usd"]) if row["backend"] and not is_call else "",
        "commit": row["commit"][:10],
    }


def backup(env_file: Path | None, file: Path) -> int:
    settings = load(env_file, quiet=True)
    back_up(settings.database, file)
    print(f"Copied {settings.database} to {file}.")
    return 0
