"""What a run does, and how a turn ends.

Each write takes effect only if the turn is still as its caller last saw it: in the same state,
and under the same run id. So a run that was replaced can change nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from backends.types import ToolState
from gateway.model.runner import AgentSession, Charge, Outcome, Passage, Progress, ToolRecord
from gateway.model.turn import Turn, TurnKind, TurnResult, TurnState
from gateway.store import approvals, blockers, conversations, ledger, outbox
from gateway.store.outbox import Delivery
from gateway.store.sql import Sql, from_json, to_json

MAX_DETAIL_CHARS = 2000
MAX_ANSWER_CHARS = 20_000


class HeldUpBy(StrEnum):
    """What a run waits for, other than a person. The values are stored."""

    NOTHING = ""
    SLOT = "slot"
    HOST = "host"  # a worker, or the run's directory
    MODEL = "model"

    @classmethod
    def of(cls, update: Progress | Outcome) -> HeldUpBy:
        if isinstance(update, Outcome):
            return cls.NOTHING
        if update.blocked:
            return cls.HOST
        if update.slot_request:
            return cls.SLOT
        return cls.MODEL if update.is_retrying else cls.NOTHING


@dataclass(frozen=True, kw_only=True)
class RunDelta:
    """What a run has done since its progress was last stored."""

    host: str = ""
    session: AgentSession | None = None
    changed_tools: Sequence[ToolRecord] = ()
    passages: Sequence[Passage] = ()  # some may be stored already
    held_up_by: HeldUpBy = HeldUpBy.NOTHING
    charges: Sequence[Charge] = ()  # all of the run's, so far
    notice_posts: Sequence[Delivery] = ()
    notices_posted: int = 0  # how many the run has had in all, these included
    request: str = ""  # as the agent read it; empty keeps what is stored


@dataclass(frozen=True, kw_only=True)
class Ending:
    """How a turn ends, with the posts of its reply."""

    result: TurnResult
    posts: Sequence[Delivery] = ()
    can_continue: bool = False  # it is paused, and its reply has a Continue button


def record_delta(db: Sql, turn: Turn, delta: RunDelta) -> None:
    if not _is_unchanged(db, turn):
        return
    db.execute(
        "UPDATE turns SET notices = ?, held_up_by = ? WHERE id = ?",
        (delta.notices_posted, delta.held_up_by, turn.id),
    )
    if delta.request:
        db.execute("UPDATE turns SET request = ? WHERE id = ?", (delta.request, turn.id))
    if delta.host:
        conversations.update(db, turn.conversation, host=delta.host)
    # After a `!new` the epoch has moved on, and the forgotten session must not come back.
    if delta.session and conversations.get(db, turn.conversation).epoch == turn.epoch:
        conversations.save_session(db, turn.conversation, delta.session)
    for record in delta.changed_tools:
        _save_tool_call(db, turn, record)
    for passage in delta.passages:
        row = {"turn": turn.id, "run_id": turn.run_id, **vars(passage)}
        db.insert("passages", row, "ON CONFLICT DO NOTHING")
    ledger.charge(db, turn, delta.charges)
    outbox.add(db, turn.owner, delta.notice_posts)


def record_outcome(
    db: Sql, turn: Turn, outcome: Outcome, delta: RunDelta, *, for_recaps: bool
) -> bool:
    """Store a run's last delta and its outcome. False if the turn has moved on."""
    if not _is_unchanged(db, turn):
        return False
    for backend in outcome.lost_sessions:
        conversations.drop_session(db, turn.conversation, backend)
    record_delta(db, turn, delta)
    db.execute(
        "UPDATE turns SET answer = :answer, other_answer = :other_answer, backend = :backend,"
        " changed = :changed, git_commit = :commit, tickets = :tickets WHERE id = :id",
        {
            "id": turn.id,
            "answer": outcome.text[:MAX_ANSWER_CHARS] if for_recaps else None,
            "other_answer": "" if for_recaps else outcome.text[:MAX_ANSWER_CHARS],
            "backend": outcome.backend,
            "changed": to_json(outcome.changed),
            "commit": outcome.commit,
            "tickets": to_json(outcome.tickets or turn.tickets),
        },
    )
    if outcome.is_error and not outcome.stopped:
        _save_failure(db, turn, outcome)
    # A command that found nothing to work on leaves a new conversation free to pick a repository.
    has_worked = outcome.backend or outcome.branch
    if outcome.directory and (has_worked or conversations.get(db, turn.conversation).directory):
        conversations.update(
            db, turn.conversation, directory=outcome.directory, branch=outcome.branch
        )
    return True


def close(db: Sql, turn: Turn, ending: Ending) -> bool:
    """End a turn and store its reply. False if the turn has moved on."""
    if not _is_unchanged(db, turn):
        return False
    closed = db.execute(
        "UPDATE turns SET state = :state, result = :result, finished_at = :now, parked = 0,"
        " author_name = iif(:name = '', author_name, :name), held_up_by = '',"
        " resumed = resumed OR :interrupted"
        " WHERE id = :id RETURNING status_key",
        {
            "id": turn.id,
            "state": TurnState.PAUSED if ending.can_continue else TurnState.DONE,
            "result": ending.result,
            "now": db.now(),
            "name": turn.requester_name,
            "interrupted": ending.can_continue and turn.state is TurnState.RUNNING,
        },
    ).fetchall()
    outbox.add(db, turn.owner, ending.posts)
    if status_key := closed[0]["status_key"]:
        outbox.delete_post(db, status_key)
        db.execute("UPDATE turns SET status_key = '' WHERE id = ?", (turn.id,))
    approvals.withdraw_all(db, turn)
    has_come_to_nothing = ending.result is not TurnResult.ANSWERED and not ending.can_continue
    if turn.kind is TurnKind.MEND and has_come_to_nothing:
        blockers.give_back(db, turn.origin)
    return True


def requeue(db: Sql, turn: Turn, posts: Iterable[Delivery], *, crashed: bool) -> None:
    """The run was interrupted, and the turn waits for another."""
    if not _is_unchanged(db, turn):
        return
    db.execute(
        "UPDATE turns SET state = 'waiting', resumed = 1, crashes = crashes + ?,"
        " held_up_by = '' WHERE id = ?",
        (1 if crashed else 0, turn.id),
    )
    outbox.add(db, turn.owner, posts)


def park(db: Sql, turn: Turn, posts: Iterable[Delivery]) -> None:
    """The run was ended to make room. The turn gets another when one of its cards is answered."""
    if not _is_unchanged(db, turn):
        return
    db.execute("UPDATE turns SET parked = 1 WHERE id = ?", (turn.id,))
    requeue(db, turn, posts, crashed=False)


def move(db: Sql, turn: Turn, posts: Iterable[Delivery]) -> None:
    """The run was stopped so that the turn, and its conversation, can go to another host."""
    if not _is_unchanged(db, turn):
        return
    conversations.leave_host(db, turn.conversation)
    db.execute("UPDATE turns SET stop_note = '' WHERE id = ?", (turn.id,))
    requeue(db, turn, posts, crashed=False)


def excuse_running(db: Sql, owner: str) -> None:
    """Keep an orderly stop from counting as a crash.

    The next start adds one crash to each turn that it finds running, so one is taken off here.
    """
    query = "UPDATE turns SET crashes = crashes - 1 WHERE state = 'running' AND owner = ?"
    db.execute(query, (owner,))


def held_up_by(db: Sql, turn_id: int) -> HeldUpBy:
    """What a running turn waits for. Once its card is answered, it waits for a slot."""
    row = db.execute(
        "SELECT held_up_by, EXISTS (SELECT 1 FROM approvals a"
        "  WHERE a.turn = t.id AND a.run_id = t.run_id AND a.state = 'decided') AS is_answered"
        " FROM turns t WHERE id = ?",
        (turn_id,),
    ).fetchone()
    return HeldUpBy.SLOT if row["is_answered"] else HeldUpBy(row["held_up_by"])


def tool_calls(db: Sql, turn: Turn, run_id: str | None = None) -> tuple[ToolRecord, ...]:
    """Those of one run, or of all the turn's runs, in the order in which they were made."""
    rows = db.execute(
        "SELECT call, verdict, decided_by, harmless FROM tool_calls"
        " WHERE turn = :turn AND (:run_id IS NULL OR run_id = :run_id) ORDER BY rowid",
        {"turn": turn.id, "run_id": run_id},
    )
    return tuple(
        ToolRecord(
            from_json(ToolState, row["call"]),
            row["verdict"],
            row["decided_by"],
            harmless=bool(row["harmless"]),
        )
        for row in rows
    )


def _save_tool_call(db: Sql, turn: Turn, record: ToolRecord) -> None:
    tool_call = replace(record.call, detail=record.call.detail[:MAX_DETAIL_CHARS])
    row = {
        "turn": turn.id,
        "run_id": turn.run_id,
        "call_id": tool_call.id,
        "at": db.now(),
        "call": to_json(tool_call),
        "verdict": record.verdict,
        "decided_by": record.by,
        "harmless": record.harmless,
    }
    db.insert(
        "tool_calls",
        row,
        "ON CONFLICT DO UPDATE SET call = excluded.call, verdict = excluded.verdict,"
        " decided_by = excluded.decided_by, harmless = excluded.harmless",
    )


def _save_failure(db: Sql, turn: Turn, outcome: Outcome) -> None:
    row = {
        "turn": turn.id,
        "run_id": turn.run_id,
        "at": db.now(),
        "backend": outcome.backend,
        "error": outcome.text[:MAX_DETAIL_CHARS],
    }
    db.insert("failed_runs", row, "ON CONFLICT DO NOTHING")


def _is_unchanged(db: Sql, turn: Turn) -> bool:
    query = "SELECT 1 FROM turns WHERE id = ? AND state = ? AND run_id = ?"
    return db.first(query, (turn.id, turn.state, turn.run_id)) is not None
