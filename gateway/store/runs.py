"""What becomes of a claimed turn. Each write is guarded by the run id."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from backends.types import ToolState
from gateway.model.runner import AgentSession, Charge, Outcome, ToolRecord
from gateway.store import approvals, conversations, cursors, ledger, outbox
from gateway.store.database import Sql, from_json, to_json
from gateway.store.outbox import Delivery
from gateway.store.turns import Turn, get

DETAIL_CHARS = 2000
ANSWER_CHARS = 20_000

_STILL = "id = ? AND state = ? AND run_id = ?"


@dataclass(frozen=True, kw_only=True)
class Step:
    """What a run has done since its last step was stored."""

    host: str = ""
    session: AgentSession | None = None
    tools: Sequence[ToolRecord] = ()
    charges: Sequence[Charge] = ()
    notices: int = 0
    posts: Sequence[Delivery] = ()
    request: str = ""


def _still(turn: Turn) -> tuple[object, ...]:
    return turn.id, turn.state, turn.run_id


def follow(db: Sql, turn: Turn, step: Step) -> bool:
    query = f"UPDATE turns SET notices = ?, request = ifnull(nullif(?, ''), request) WHERE {_STILL}"
    if not db.execute(query, (step.notices, step.request, *_still(turn))).rowcount:
        return False
    if step.host:
        conversations.update(db, turn.conversation, {"host": step.host})
    conversation = conversations.find(db, turn.conversation)
    if step.session and conversation and conversation.epoch == turn.epoch:  # no !new since
        conversations.save(db, turn.conversation, step.session)
    for record in step.tools:
        call = replace(record.call, detail=record.call.detail[:DETAIL_CHARS])
        db.execute(
            "INSERT INTO tool_calls VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET"
            " call = excluded.call, verdict = excluded.verdict, decided_by = excluded.decided_by",
            (turn.id, turn.run_id, call.id, db.now(), to_json(call), record.verdict, record.by),
        )
    ledger.charge(db, turn, step.charges)
    outbox.add(db, turn.owner, step.posts)
    return True


def calls(db: Sql, turn: Turn, run_id: str = "") -> tuple[ToolRecord, ...]:
    rows = db.execute(
        "SELECT call, verdict, decided_by FROM tool_calls"
        " WHERE turn = ?1 AND ?2 IN ('', run_id) ORDER BY rowid",
        (turn.id, run_id),
    )
    return tuple(ToolRecord(from_json(ToolState, call), *rest) for call, *rest in rows)


def close(
    db: Sql, turn: Turn, result: str, posts: Iterable[Delivery], paused: bool = False
) -> bool:
    """End a turn and store its reply, unless it has moved on."""
    latest = get(db, turn.id)
    if not latest or _still(latest) != _still(turn):
        return False
    db.execute(
        "UPDATE turns SET state = ?, result = ?, finished_at = ?, status_key = '',"
        " author_name = ?, resumed = resumed OR (state = 'running' AND ?) WHERE id = ?",
        ("paused" if paused else "done", result, db.now(), turn.author_name, paused, turn.id),
    )
    outbox.add(db, turn.owner, posts)
    if latest.status_key:
        outbox.remove(db, latest.status_key)
    approvals.withdraw_all(db, turn)
    return True


def finish(
    db: Sql,
    turn: Turn,
    outcome: Outcome,
    step: Step,
    *,
    result: str,
    posts: Iterable[Delivery],
    paused: bool,
    recap: bool,
    held_by: str,
) -> bool:
    """The outcome, the usage and every chunk of the reply: all or nothing."""
    latest = get(db, turn.id)
    if not latest or _still(latest) != _still(turn):
        return False
    for backend in outcome.lost_sessions:
        conversations.drop(db, turn.conversation, backend)
    follow(db, turn, step)
    db.execute(
        "UPDATE turns SET answer = ?, backend = ?, changed = ?, git_commit = ?, tickets = ?"
        " WHERE id = ?",
        (
            *(outcome.text[:ANSWER_CHARS] if recap else None, outcome.backend),
            *(to_json(outcome.changed), outcome.commit, to_json(outcome.tickets or turn.tickets)),
            turn.id,
        ),
    )
    if outcome.directory:
        conversations.update(
            db, turn.conversation, {"directory": outcome.directory, "branch": outcome.branch}
        )
    if held_by:
        conversations.update(db, turn.conversation, {"held_by": held_by})
    if recap and outcome.session and turn.place.thread:
        cursors.mark_read(db, turn.place, turn.message.at)
    return close(db, turn, result, posts, paused)


def requeue(db: Sql, turn: Turn, posts: Iterable[Delivery], crashed: bool) -> None:
    query = f"UPDATE turns SET state = 'waiting', resumed = 1, crashes = crashes + ? WHERE {_STILL}"
    if db.execute(query, (crashed, *_still(turn))).rowcount:
        outbox.add(db, turn.owner, posts)


def excuse_running(db: Sql, owner: str) -> None:
    """An orderly stop is not the turn's fault, so cancel the crash that recovery will count."""
    query = "UPDATE turns SET crashes = crashes - 1 WHERE state = 'running' AND owner = ?"
    db.execute(query, (owner,))
