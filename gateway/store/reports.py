"""Read-only views for operators: what is under way, and who did what."""

from __future__ import annotations

import json
import sqlite3
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from backends.types import ToolState
from gateway.clock import SECOND
from gateway.model.turn import TurnKind
from gateway.store import turns
from gateway.store.sql import Sql, from_json

_REQUEST_CHARS = 200


@dataclass(frozen=True, kw_only=True)
class OpenTurn:
    turn: str
    conversation: str
    person: str
    state: str  # "waiting", "running", or "asking" while it has an open card
    since: str
    host: str
    request: str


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
    target: str
    result: str
    decided_by: str = ""
    cost_usd: float | None
    commit: str
    subagent: str = ""  # the task of the sub-agent that made the tool call


@dataclass(frozen=True)
class AuditFilter:
    """An empty field lets every turn through."""

    person: str = ""  # an id or a name
    channel: str = ""
    file: str = ""  # a path, the end of one, or a glob
    since: int = 0
    until: int = 2**62


def open_turns(db: Sql) -> list[OpenTurn]:
    """Those of the daemon and of every terminal."""
    rows = db.execute(
        "SELECT tag, conversation, author, author_name, state, at, started_at, host,"
        " substr(text, 1, ?) AS request,"
        " EXISTS (SELECT 1 FROM approvals a WHERE a.turn = t.id AND a.state = 'open') AS is_asking"
        " FROM turns t INDEXED BY open_turns JOIN conversations ON key = conversation"
        f" WHERE {turns.IS_OPEN} ORDER BY state, at",
        (_REQUEST_CHARS,),
    )
    return [
        OpenTurn(
            turn=row["tag"],
            conversation=row["conversation"],
            person=row["author_name"] or row["author"],
            state="asking" if row["is_asking"] else row["state"],
            since=_iso_time(max(row["started_at"], row["at"])),
            host=row["host"],
            request=row["request"],
        )
        for row in rows
    ]


_AUDITED_TURNS = """
    SELECT *,
        (SELECT sum(cost_usd) FROM ledger WHERE turn = t.id) AS cost,
        EXISTS (SELECT 1 FROM ledger WHERE turn = t.id) AS was_charged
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
            rows.append(_tool_call_row(turn_row, tool_call))
    return rows


def _turn_row(turn: sqlite3.Row) -> AuditRow:
    request = turn["request"] or turn["text"]
    if turns.kind_of(turn["command"]) is TurnKind.COMMAND:
        request = f"!{turn['command']} {request}"
    return AuditRow(
        time=_iso_time(turn["at"]),
        turn=turn["tag"],
        channel=turn["channel"],
        person=turn["author"],
        name=turn["author_name"],
        request=request.strip(),
        backend=turn["backend"] if turn["was_charged"] else "",
        target=" ".join(json.loads(turn["changed"])),
        result=turn["result"] or turn["state"],
        cost_usd=turn["cost"],
        commit=turn["git_commit"],
    )


def _tool_call_row(turn_row: AuditRow, row: sqlite3.Row) -> AuditRow:
    tool_call = from_json(ToolState, row["call"])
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
        target=tool_call.command or " ".join(tool_call.paths) or tool_call.detail,
        result="denied" if row["verdict"] == "denied" else tool_call.status.value,
        decided_by=decided_by,
        cost_usd=None,
        commit="",
        subagent=tool_call.by_subagent,
    )


def _iso_time(microseconds: int) -> str:
    return datetime.fromtimestamp(microseconds / SECOND, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
