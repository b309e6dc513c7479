"""The audit: who asked for what, and which tool calls ran on whose decision."""

from __future__ import annotations

import json
import sqlite3
from dataclasses import dataclass, replace

from backends.types import Folders, ToolState, ToolStatus
from gateway.model.connections import is_connection
from gateway.model.turn import OriginKind
from gateway.store.reports import REQUEST, iso_time, with_command
from gateway.store.sql import Sql, from_json
from gateway.tool_text.steps import destination_of, in_words

_STEP_PATH_CHARS = 70  # so that a table, which cuts a line's end, keeps the file's name
_STEP_CHARS = 10_000  # other text is cut only after it is masked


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


_AUDITED_TURNS = f"""
    SELECT *, {REQUEST} AS shown_request,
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


def rows(db: Sql, only: AuditFilter) -> list[AuditRow]:
    """Each turn's row, followed by a row for each of its tool calls."""
    found = []
    for turn in db.execute(_AUDITED_TURNS, vars(only)).fetchall():
        turn_row = _turn_row(turn)
        found.append(turn_row)
        query = "SELECT * FROM tool_calls WHERE turn = ? ORDER BY rowid"
        for tool_call in db.execute(query, (turn["id"],)):
            found.append(_tool_call_row(turn_row, turn, tool_call))
    return found


def _turn_row(turn: sqlite3.Row) -> AuditRow:
    request = with_command(turn["command"], turn["shown_request"])
    origin = OriginKind(turn["origin"])
    if not origin.is_a_person:  # its person did not write this
        request = f"({'automatic' if origin is OriginKind.PULL_REQUEST else origin}) {request}"
    is_open = turn["state"] in ("waiting", "running")  # as after Continue, despite a result
    return AuditRow(
        time=iso_time(turn["at"]),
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
        time=iso_time(row["at"]),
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
