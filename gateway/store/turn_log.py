"""What a turn's agent said and did, for `!log`."""

from __future__ import annotations

from dataclasses import dataclass

from backends.types import Question, ToolState
from gateway.model.runner import Passage, ToolRecord
from gateway.model.turn import Turn
from gateway.store import approvals, runs, turns
from gateway.store.approvals import Approval
from gateway.store.sql import Sql


@dataclass(frozen=True)
class ToolStep:
    record: ToolRecord
    card: Approval | None  # if people were asked, and no later run has taken the card over


@dataclass(frozen=True)
class QuestionStep:
    question: Question
    card: Approval


Entry = Passage | ToolStep | QuestionStep


@dataclass(frozen=True)
class RunLog:
    entries: tuple[Entry, ...]  # in order
    error: str = ""  # if it ended with one
    failed_backend: str = ""


@dataclass(frozen=True, kw_only=True)
class TurnLog:
    turn: Turn
    request: str  # as the agent read it; empty until its run has reported
    runs: tuple[RunLog, ...]  # oldest first
    answer: str
    result: str  # a `TurnResult`, or empty before its first reply
    backend: str
    finished_at: int


def latest(db: Sql, conversation: str) -> TurnLog | None:
    """Of the turn that last had a run. An undo or a hand-off has no steps, so it does not count."""
    row = db.first(
        "SELECT * FROM turns WHERE conversation = ? AND run_id != ''"
        " AND command NOT IN ('undo', 'handoff') ORDER BY started_at DESC, id DESC LIMIT 1",
        (conversation,),
    )
    if not row or not row["message"]:  # retention has taken its text
        return None
    turn = turns.from_row(row)
    return TurnLog(
        turn=turn,
        request=row["request"],
        runs=tuple(_run_log(db, turn, run_id) for run_id in _run_ids(db, turn)),
        answer=row["answer"] or row["other_answer"],
        result=row["result"],
        backend=row["backend"],
        finished_at=row["finished_at"],
    )


def _run_ids(db: Sql, turn: Turn) -> list[str]:
    """The latest run, after the earlier ones that have left a trace."""
    rows = db.execute(
        "SELECT run_id FROM ("
        " SELECT run_id, at, rowid AS position FROM tool_calls WHERE turn = :turn"
        " UNION ALL SELECT run_id, at, rowid FROM failed_runs WHERE turn = :turn"
        " UNION ALL SELECT run_id, created_at, rowid FROM approvals WHERE turn = :turn"
        ") WHERE run_id != :latest GROUP BY run_id ORDER BY max(at), max(position)",
        {"turn": turn.id, "latest": turn.run_id},
    )
    return [*(run_id for (run_id,) in rows), turn.run_id]


def _run_log(db: Sql, turn: Turn, run_id: str) -> RunLog:
    query = "SELECT error, backend FROM failed_runs WHERE turn = ? AND run_id = ?"
    failure = db.first(query, (turn.id, run_id))
    entries = _entries(db, turn, run_id)
    if not failure:
        return RunLog(entries)
    return RunLog(entries, error=failure["error"], failed_backend=failure["backend"])


def _entries(db: Sql, turn: Turn, run_id: str) -> tuple[Entry, ...]:
    run = (turn.id, run_id)
    query = "SELECT before_tool_call, text FROM passages WHERE turn = ? AND run_id = ?"
    passages = {row[0]: Passage(*row) for row in db.execute(query, run)}
    query = "SELECT call_id, at FROM tool_calls WHERE turn = ? AND run_id = ?"
    times = {row["call_id"]: row["at"] for row in db.execute(query, run)}

    questions: list[QuestionStep] = []
    cards: dict[str, Approval] = {}  # by the id of their tool call
    for card in _cards(db, turn, run_id):
        if isinstance(card.request.subject, ToolState):
            cards[card.request.subject.id] = card
        else:
            questions.append(QuestionStep(card.request.subject, card))

    entries: list[Entry] = []
    for record in runs.tool_calls(db, turn, run_id):
        while questions and questions[0].card.created_at < times[record.call.id]:
            entries.append(questions.pop(0))
        if passage := passages.get(record.call.id):
            entries.append(passage)
        entries.append(ToolStep(record, cards.get(record.call.id)))
    return (*entries, *questions)


def _cards(db: Sql, turn: Turn, run_id: str) -> list[Approval]:
    query = "SELECT * FROM approvals WHERE turn = ? AND run_id = ? ORDER BY created_at, rowid"
    return [approvals.from_row(row) for row in db.execute(query, (turn.id, run_id))]
