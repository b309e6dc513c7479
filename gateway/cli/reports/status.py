"""`threadhand status`: what is running, what waits, and what does not work."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from gateway.cli.loading import load_and_start_log
from gateway.cli.reports.reading import masked_rows, open_database
from gateway.cli.reports.tables import print_table
from gateway.cli.workers import survey_workers
from gateway.model.runner import HostInfo
from gateway.settings import Settings
from gateway.store import outbox, reports
from gateway.store.locks import daemon_holding
from gateway.text import one_line

_MOST_PAUSED_TURNS_SHOWN = 20
_REQUEST_WIDTH = 60


async def status(env_file: Path | None, as_json: bool) -> None:
    settings = load_and_start_log(env_file, quiet=True)
    daemon = daemon_holding(settings.data_dir)
    async with open_database(settings) as db:
        troubles = masked_rows(settings, await db.read(reports.present_troubles, bool(daemon)))
        turns = masked_rows(settings, await db.read(reports.open_turns))
        paused = masked_rows(settings, await db.read(reports.paused_turns))
        unsent = await db.read(outbox.unsent_count)
    workers = masked_rows(settings, await _find_workers(settings))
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
        turn["request"] = one_line(turn["request"], _REQUEST_WIDTH)
    if turns:
        print_table(title, turns)


async def _find_workers(settings: Settings) -> list[HostInfo]:
    if not settings.temporal_address:
        return []
    survey = await survey_workers(settings)
    return survey.workers
