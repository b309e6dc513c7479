"""Read-only views for operators: what is under way, and what is wrong."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from gateway.clock import REAL_CLOCK, SECOND, as_datetime
from gateway.model.trouble import TroubleKind
from gateway.model.turn import TurnKind
from gateway.store import runs, troubles, turns
from gateway.store.errors import explained
from gateway.store.migrate import migration_scripts
from gateway.store.queue import WAITS_FOR_A_PRESS
from gateway.store.runs import HeldUpBy
from gateway.store.sql import Sql

_REQUEST_CHARS = 200


@dataclass(frozen=True, kw_only=True)
class OpenTurn:
    turn: str
    conversation: str
    person: str
    state: str  # "waiting", "running", "asking" while it has an open card, or "paused"
    since: str
    host: str
    request: str


@dataclass(frozen=True)
class TroubleRow:
    kind: str
    subject: str
    since: str
    detail: str


@contextmanager
def opened_unchanged(path: Path) -> Iterator[Sql | None]:
    """For `doctor`, which neither creates nor migrates. None unless it has today's format."""
    if not path.exists():
        yield None
        return
    with explained(path), closing(Sql(path, REAL_CLOCK)) as db:
        db.execute("PRAGMA query_only = ON")
        found_format = db.execute("PRAGMA user_version").fetchone()[0]
        yield db if found_format == len(migration_scripts()) else None


# SQL for a turn's request in a report. An alert or a follow-up is shown by its first quotation,
# since its own text is the same every time.
REQUEST = "coalesce(nullif(json_extract(quotes, '$[0].text'), ''), nullif(request, ''), text)"
_TURN_COLUMNS = (
    "id, tag, conversation, author, author_name, at, started_at, finished_at, host, command,"
    f" substr({REQUEST}, 1, {_REQUEST_CHARS}) AS request"
)
_IS_PAUSED = f"{WAITS_FOR_A_PRESS} AND owner = ''"  # a closed terminal has no buttons


def open_turns(db: Sql) -> list[OpenTurn]:
    """Those of the daemon and of every terminal."""
    rows = db.execute(
        f"SELECT {_TURN_COLUMNS}, state,"
        " EXISTS (SELECT 1 FROM approvals a WHERE a.turn = t.id AND a.state = 'open') AS is_asking"
        " FROM turns t INDEXED BY open_turns JOIN conversations ON key = conversation"
        f" WHERE {turns.IS_OPEN} ORDER BY state, at"
    )
    return [_open_turn(row, _state_of(db, row)) for row in rows.fetchall()]


def _state_of(db: Sql, row: sqlite3.Row) -> str:
    if row["is_asking"]:
        return "asking"
    if runs.held_up_by(db, row["id"]) in (HeldUpBy.SLOT, HeldUpBy.HOST):
        return "waiting"
    return str(row["state"])


def paused_turns(db: Sql) -> list[OpenTurn]:
    """The daemon's turns that wait for Continue. The one that has waited longest comes first."""
    rows = db.execute(
        f"SELECT {_TURN_COLUMNS} FROM turns JOIN conversations ON key = conversation"
        f" WHERE {_IS_PAUSED} ORDER BY finished_at"
    )
    return [_open_turn(row, "paused") for row in rows]


def paused_count(db: Sql) -> int:
    return int(db.execute(f"SELECT count(*) FROM turns WHERE {_IS_PAUSED}").fetchone()[0])


def _open_turn(row: sqlite3.Row, state: str) -> OpenTurn:
    return OpenTurn(
        turn=row["tag"],
        conversation=row["conversation"],
        person=row["author_name"] or row["author"],
        state=state,
        since=iso_time(max(row["at"], row["started_at"], row["finished_at"])),
        host=row["host"],
        request=with_command(row["command"], row["request"]),
    )


def with_command(command_column: str, text: str) -> str:
    is_command = turns.kind_of(command_column) is TurnKind.COMMAND
    return f"!{command_column} {text}".strip() if is_command else text


def oldest_card_seconds(db: Sql) -> float:
    """The age of the daemon's oldest open card, or 0."""
    query = (
        "SELECT min(created_at) FROM approvals WHERE state = 'open' AND turn IN"
        f" (SELECT id FROM turns INDEXED BY open_turns WHERE {turns.IS_OPEN} AND owner = '')"
    )
    return _seconds_since(db, db.execute(query).fetchone()[0])


def oldest_unsent_seconds(db: Sql, platform: str) -> float:
    """The age of the oldest post or edit that has yet to reach the platform, or 0."""
    query = (
        "SELECT min(created_at) FROM outbox"
        " WHERE owner = '' AND message_id IS NULL AND platform = ?"
    )
    return _seconds_since(db, db.execute(query, (platform,)).fetchone()[0])


def _seconds_since(db: Sql, moment: int | None) -> float:
    return 0 if moment is None else max(0, db.now() - moment) / SECOND


def present_troubles(db: Sql, daemon_is_running: bool) -> list[TroubleRow]:
    """If no daemon runs, only refused logins are listed: the other troubles ended with it."""
    return [
        TroubleRow(trouble.kind.value, trouble.subject, iso_time(trouble.since), trouble.detail)
        for trouble in troubles.current(db)
        if daemon_is_running or trouble.kind is TroubleKind.LOGIN
    ]


def iso_time(microseconds: int) -> str:
    return as_datetime(microseconds).strftime("%Y-%m-%dT%H:%M:%SZ")
