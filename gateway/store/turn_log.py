"""What a turn's agent said and did, for `!log`."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.model.runner import Passage, ToolRecord
from gateway.model.turn import Turn
from gateway.store import runs, turns
from gateway.store.sql import Sql


@dataclass(frozen=True, kw_only=True)
class TurnLog:
    turn: Turn
    request: str  # as the agent read it; empty until its run has reported
    runs: tuple[tuple[Passage | ToolRecord, ...], ...]  # the steps of each, in order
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
    query = "SELECT run_id FROM tool_calls WHERE turn = ? GROUP BY run_id ORDER BY min(rowid)"
    run_ids = [run_id for (run_id,) in db.execute(query, (turn.id,))]
    return TurnLog(
        turn=turn,
        request=row["request"],
        runs=tuple(_steps(db, turn, run_id) for run_id in dict.fromkeys([*run_ids, turn.run_id])),
        answer=row["answer"] or row["other_answer"],
        result=row["result"],
        backend=row["backend"],
        finished_at=row["finished_at"],
    )


def _steps(db: Sql, turn: Turn, run_id: str) -> tuple[Passage | ToolRecord, ...]:
    query = "SELECT before_tool_call, text FROM passages WHERE turn = ? AND run_id = ?"
    passages = {row[0]: Passage(*row) for row in db.execute(query, (turn.id, run_id))}
    steps: list[Passage | ToolRecord] = []
    for record in runs.tool_calls(db, turn, run_id):
        if passage := passages.get(record.call.id):
            steps.append(passage)
        steps.append(record)
    return tuple(steps)
