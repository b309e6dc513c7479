"""Read-only views for operators: what is under way, what is wrong, and who did what."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from backends.types import Folders, ToolState, ToolStatus
from gateway.clock import REAL_CLOCK, SECOND
from gateway.model.connections import is_connection
from gateway.model.trouble import TroubleKind
from gateway.model.turn import OriginKind, TurnKind
from gateway.store import runs, troubles, turns
from gateway.store.errors import explained
from gateway.store.migrate import migration_scripts
from gateway.store.queue import WAITS_FOR_A_PRESS
from gateway.store.runs import HeldUpBy
from gateway.store.sql import Sql, from_json
from gateway.tool_text.steps import destination_of, in_words

_REQUEST_CHARS = 200
_STEP_PATH_CHARS = 70  # so that a table, which cuts a line's end, keeps the file's name
_STEP_CHARS = 10_000  # other text is cut only after it is masked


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


@dataclass(frozen=True, kw_only=True)
class AuditRow:
    """A turn, or one of its tool calls. Cost, files and commit stand on the turn's own row."""

    time: str
    turn: str
    channel: str
    person: str
    name: str
    request: str
    backend: str
    tool: str = ""
    target: str  # of a tool call: the command or the paths exactly as the agent sent them
    result: str
    decided_by: str = ""
    cost_usd: float | None
    commit: str
    subagent: str = ""  # the task of the sub-agent that made the tool call
    step: str = ""  # the tool call in one line, for people


@dataclass(frozen=True)
class AuditFilter:
    """An empty field lets every turn through."""

    person: str = ""  # an id or a name
    channel: str = ""
    file: str = ""  # a path, the end of one, or a glob
    since: int = 0
    until: int = 2**62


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


# All alerts of a watch have the same text, as have all follow-ups. Their first quotation differs.
_REQUEST = "coalesce(nullif(json_extract(quotes, '$[0].text'), ''), nullif(request, ''), text)"
_TURN_COLUMNS = (
    "id, tag, conversation, author, author_name, at, started_at, finished_at, host, command,"
    f" substr({_REQUEST}, 1, {_REQUEST_CHARS}) AS request"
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
        since=_iso_time(max(row["at"], row["started_at"], row["finished_at"])),
        host=row["host"],
        request=_with_command(row["command"], row["request"]),
    )


def _with_command(command_column: str, text: str) -> str:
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
    """Of the troubles that a daemon has left behind, only a lost login outlasts it."""
    return [
        TroubleRow(trouble.kind.value, trouble.subject, _iso_time(trouble.since), trouble.detail)
        for trouble in troubles.current(db)
        if daemon_is_running or trouble.kind is TroubleKind.LOGIN
    ]


_AUDITED_TURNS = f"""
    SELECT *, {_REQUEST} AS shown_request,
        (SELECT sum(cost_usd) FROM ledger WHERE turn = t.id) AS cost,
        EXISTS (SELECT 1 FROM ledger WHERE turn = t.id) AS was_charged,
        (SELECT directory FROM conversations WHERE key = t.conversation AND branch != '')
            AS worktree
    FROM turns t
    WHERE at BETWEEN :since AND :until
        AND (:person = '' OR :person IN (author, author_name))
        AND (:channel = '' OR :channel = channel)
        AND (:file = '' OR EXISTS (
            SELECT 1 FROM (
                SELECT value AS path FROM json_each(t.changed)
                UNION ALL
                SELECT value FROM tool_calls c, json_each(c.call, '$.paths') WHERE c.turn = t.id
            )
            WHERE path = :file OR path GLOB :file OR path GLOB '*/' || :file
        ))
    ORDER BY at
"""


def audit(db: Sql, only: AuditFilter) -> list[AuditRow]:
    """Each turn's row, followed by a row for each of its tool calls."""
    rows = []
    for turn in db.execute(_AUDITED_TURNS, vars(only)).fetchall():
        turn_row = _turn_row(turn)
        rows.append(turn_row)
        query = "SELECT * FROM tool_calls WHERE turn = ? ORDER BY rowid"
        for tool_call in db.execute(query, (turn["id"],)):
            rows.append(_tool_call_row(turn_row, turn, tool_call))
    return rows


def _turn_row(turn: sqlite3.Row) -> AuditRow:
    request = _with_command(turn["command"], turn["shown_request"])
    origin = OriginKind(turn["origin"])
    if not origin.is_a_person:  # its person did not write this
        request = f"({'automatic' if origin is OriginKind.PULL_REQUEST else origin}) {request}"
    is_open = turn["state"] in ("waiting", "running")  # as after Continue, despite a result
    return AuditRow(
        time=_iso_time(turn["at"]),
        turn=turn["tag"],
        channel=turn["channel"],
        person=turn["author"],
        name=turn["author_name"],
        request=request.strip(),
        backend=turn["backend"] if turn["was_charged"] else "",
        target=" ".join(json.loads(turn["changed"])),
        result=turn["state"] if is_open else turn["result"] or turn["state"],
        cost_usd=turn["cost"],
        commit=turn["git_commit"],
    )


def _was_cut_off(turn: sqlite3.Row, tool_call: sqlite3.Row) -> bool:
    """Whether its run is over, so that its row will never change. An open card outlasts its run."""
    if tool_call["run_id"] != turn["run_id"]:
        return True
    if turn["state"] == "waiting":
        return bool(tool_call["verdict"] != "waiting")
    return bool(turn["state"] != "running")


def _tool_call_row(turn_row: AuditRow, turn: sqlite3.Row, row: sqlite3.Row) -> AuditRow:
    tool_call = from_json(ToolState, row["call"])
    if not tool_call.folders and turn["worktree"]:  # an earlier version stored it
        tool_call = replace(tool_call, folders=Folders(directory=turn["worktree"]))
    if row["decided_by"]:
        decided_by = row["decided_by"]
    elif row["verdict"] == "unasked":
        decided_by = "not asked"
    else:
        decided_by = "nobody"
    return replace(
        turn_row,
        time=_iso_time(row["at"]),
        tool=tool_call.name,
        target=_target(tool_call),
        result=_result(tool_call, row["verdict"], _was_cut_off(turn, row)),
        decided_by=decided_by,
        cost_usd=None,
        commit="",
        subagent=tool_call.by_subagent,
        step=in_words(tool_call, _STEP_PATH_CHARS if tool_call.paths else _STEP_CHARS),
    )


def _target(tool_call: ToolState) -> str:
    if is_connection(tool_call):
        return destination_of(tool_call)
    return tool_call.command or " ".join(tool_call.paths) or tool_call.detail


def _result(tool_call: ToolState, verdict: str, was_cut_off: bool) -> str:
    """Of a connection we know only whether it was let through."""
    if verdict == "waiting" and was_cut_off:
        return "withdrawn"
    if verdict == "denied" or is_connection(tool_call):
        return verdict
    if tool_call.status is ToolStatus.RUNNING and was_cut_off:
        return "interrupted"
    return tool_call.status.value


def _iso_time(microseconds: int) -> str:
    return datetime.fromtimestamp(microseconds / SECOND, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
