"""Read-only views for operators: what is under way, and who did what."""

from __future__ import annotations

import json
import sqlite3
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from backends.types import ToolState
from gateway.store.database import Sql, from_json
from gateway.store.turns import OPEN


@dataclass(frozen=True)
class Work:
    turn: str
    conversation: str
    person: str
    state: str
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
    subagent: str = ""  # the task of the sub-agent that made the call


@dataclass(frozen=True)
class AuditFilter:
    person: str = ""
    channel: str = ""
    file: str = ""  # a path, the end of one, or a glob
    since: int = 0
    until: int = 2**62


def _time(micros: int) -> str:
    return datetime.fromtimestamp(micros / 1e6, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def work(db: Sql) -> list[Work]:
    rows = db.execute(
        "SELECT tag, conversation, ifnull(nullif(author_name, ''), author),"
        " iif(EXISTS (SELECT 1 FROM approvals a WHERE a.turn = t.id AND a.state = 'open'),"
        " 'asking', state), strftime('%Y-%m-%dT%H:%M:%SZ', max(started_at, at) / 1e6, 'unixepoch'),"
        " host, substr(text, 1, 200)"
        " FROM turns t INDEXED BY open_turns JOIN conversations ON key = conversation"
        f" WHERE {OPEN} ORDER BY state, at"
    )
    return [Work(*row) for row in rows]


def audit(db: Sql, only: AuditFilter) -> list[AuditRow]:
    turns = db.execute(
        "SELECT *, (SELECT sum(cost_usd) FROM ledger WHERE turn = t.id) AS cost,"
        " EXISTS (SELECT 1 FROM ledger WHERE turn = t.id) AS charged FROM turns t"
        " WHERE at BETWEEN ?1 AND ?2 AND ?3 IN ('', author, author_name) AND ?4 IN ('', channel)"
        " AND (?5 = '' OR EXISTS (SELECT 1 FROM ("
        "  SELECT value FROM json_each(t.changed) UNION ALL"
        "  SELECT value FROM tool_calls c, json_each(c.call, '$.paths') WHERE c.turn = t.id"
        " ) WHERE value = ?5 OR value GLOB ?5 OR value GLOB '*/' || ?5)) ORDER BY at",
        (only.since, only.until, only.person, only.channel, only.file),
    )
    rows = []
    for turn in turns.fetchall():
        command = f"!{turn['command']} " if turn["command"].isalpha() else ""
        request = (command + (turn["request"] or turn["text"])).strip()
        own = AuditRow(
            time=_time(turn["at"]),
            turn=turn["tag"],
            channel=turn["channel"],
            person=turn["author"],
            name=turn["author_name"],
            request=request,
            backend=turn["backend"] if turn["charged"] else "",
            target=" ".join(json.loads(turn["changed"])),
            result=turn["result"] or turn["state"],
            cost_usd=turn["cost"],
            commit=turn["git_commit"],
        )
        calls = db.execute("SELECT * FROM tool_calls WHERE turn = ? ORDER BY rowid", (turn["id"],))
        rows += [own, *(_call_row(own, row) for row in calls)]
    return rows


def _call_row(turn: AuditRow, row: sqlite3.Row) -> AuditRow:
    call = from_json(ToolState, row["call"])
    return replace(
        turn,
        time=_time(row["at"]),
        tool=call.name,
        target=call.command or " ".join(call.paths) or call.detail,
        result="denied" if row["verdict"] == "denied" else call.status.value,
        decided_by=row["decided_by"] or ("not asked" if row["verdict"] == "unasked" else "nobody"),
        cost_usd=None,
        commit="",
        subagent=call.by_subagent,
    )
