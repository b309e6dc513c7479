"""Reports what the daemon has found not to work, and the turns that wait for a person."""

from __future__ import annotations

from gateway.model.checks import Check
from gateway.settings import Settings
from gateway.store import reports
from gateway.store.errors import StoreError
from gateway.store.locks import daemon_holding
from gateway.store.sql import Sql


def check_troubles(settings: Settings) -> list[Check]:
    is_running = daemon_holding(settings.data_dir) is not None
    try:
        with reports.opened_unchanged(settings.database) as db:
            return [*_trouble_checks(db, is_running), *_waiting_checks(db)] if db else []
    except StoreError:
        return []  # the check of the database says what is wrong with it


def _trouble_checks(db: Sql, is_running: bool) -> list[Check]:
    """What a daemon saw before it stopped may have been mended since, so it only warns."""
    return [
        Check(
            f"Degraded: {trouble.kind} {trouble.subject}",
            "fail" if is_running else "warn",
            f"since {trouble.since}" if is_running else "when the daemon last ran",
            trouble.detail,
        )
        for trouble in reports.present_troubles(db, is_running)
    ]


def _waiting_checks(db: Sql) -> list[Check]:
    counts = {
        "on a card": sum(turn.state == "asking" for turn in reports.open_turns(db)),
        "for Continue": reports.paused_count(db),
    }
    fix = "`threadhand status` shows where."
    return [
        Check("Turns", "warn", f"{count} waiting {what}", fix)
        for what, count in counts.items()
        if count
    ]
