"""Requests that wait for a person, and their cards."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from backends.types import Decision, PermissionOption, Question, ToolState
from gateway.model.chat import Message
from gateway.model.connections import is_connection
from gateway.model.runner import AnsweredQuestion, ApprovalRequest
from gateway.model.turn import Turn
from gateway.store import conversations, outbox
from gateway.store.outbox import Delivery
from gateway.store.sql import Sql, from_json, to_json

WITHDRAWN = "Withdrawn: the agent no longer asks for this. Nothing was run."
_HOST_WITHDRAWN = "Withdrawn: the agent no longer asks for this. No connection was made."


class ApprovalState(StrEnum):
    OPEN = "open"
    DECIDED = "decided"
    USED = "used"  # the decision has gone to the run, or is about to
    WITHDRAWN = "withdrawn"


@dataclass(frozen=True, kw_only=True)
class Approval:
    id: str  # also the outbox key of its card
    turn_id: int
    request: ApprovalRequest
    state: ApprovalState
    decision: Decision | None
    decided_by: str  # a user's id
    created_at: int

    @property
    def is_for_host(self) -> bool:
        subject = self.request.subject
        return isinstance(subject, ToolState) and is_connection(subject)


def get(db: Sql, approval_id: str) -> Approval | None:
    return _first(db, "SELECT * FROM approvals WHERE id = ?", (approval_id,))


def open_question(db: Sql, conversation: str, message: Message) -> Approval | None:
    """The oldest question that this message could be the answer to.

    Outside a thread, a colleague's message is a request of their own.
    """
    return _first(
        db,
        "SELECT a.* FROM turns t JOIN approvals a ON a.turn = t.id"
        " WHERE t.conversation = :conversation AND t.state IN ('waiting', 'running')"
        " AND t.thread = :thread AND (t.thread != '' OR t.author = :author)"
        " AND a.state = 'open' AND a.is_question AND a.created_at < :at ORDER BY a.created_at",
        {
            "conversation": conversation,
            "thread": message.place.thread,
            "author": message.author,
            "at": message.at,
        },
    )


def all_open(db: Sql, approvals: Sequence[Approval]) -> bool:
    query = "SELECT 1 FROM approvals WHERE id = ? AND state = 'open'"
    return all(db.first(query, (approval.id,)) for approval in approvals)


def unused(db: Sql, turn: Turn) -> list[Approval]:
    """The open cards of the turn's latest run, and the answers that it did not hear."""
    rows = db.execute(
        "SELECT * FROM approvals WHERE turn = ? AND run_id = ? AND state IN ('open', 'decided')"
        " ORDER BY created_at",
        (turn.id, turn.run_id),
    )
    return [_from_row(row) for row in rows]


def unheard_answers(db: Sql, turn: Turn) -> tuple[AnsweredQuestion, ...]:
    """The questions of earlier runs that were answered too late for them."""
    query = "SELECT * FROM approvals WHERE turn = ? AND state = 'decided' ORDER BY created_at"
    answers = []
    for approval in map(_from_row, db.execute(query, (turn.id,))):
        if isinstance(approval.request.subject, Question) and approval.decision:
            answers.append(AnsweredQuestion(approval.request.subject, approval.decision))
    return tuple(answers)


def denied_hosts(db: Sql, turn: Turn) -> tuple[str, ...]:
    """The grants of the hosts that were denied to any of the turn's runs."""
    query = "SELECT * FROM approvals WHERE turn = ? AND decision IS NOT NULL ORDER BY created_at"
    return tuple(
        approval.request.grant
        for approval in map(_from_row, db.execute(query, (turn.id,)))
        if approval.is_for_host and approval.decision and not approval.decision.allowed
    )


def ask(
    db: Sql, turn: Turn, request: ApprovalRequest, approval_id: str, card: Sequence[Delivery]
) -> Approval:
    """Post the card, unless there is one for exactly the same thing."""
    existing = _asked_by_this_run(db, turn, request) or _adopt_from_earlier_run(db, turn, request)
    if existing:
        return existing
    withdraw_all(db, turn, except_run=turn.run_id)
    row = {
        "id": approval_id,
        "turn": turn.id,
        "run_id": turn.run_id,
        "request_id": request.id,
        "fingerprint": request.fingerprint,
        "request": to_json(request),
        "is_question": isinstance(request.subject, Question),
        "state": ApprovalState.OPEN,
        "created_at": db.now(),
    }
    added = db.insert("approvals", row, "RETURNING *").fetchall()
    for delivery in card:
        if delivery.post.buttons:  # this post is edited when the card is answered
            delivery = replace(delivery, key=approval_id, keep=True)
        outbox.add(db, turn.owner, [delivery])
    return _from_row(added[0])


def decide(db: Sql, approval_id: str, decision: Decision, user: str, footer: str) -> bool:
    """False if it was not open: the first answer wins."""
    approval = _first(
        db,
        "UPDATE approvals SET state = 'decided', decision = ?, decided_by = ?"
        " WHERE id = ? AND state = 'open' RETURNING *",
        (to_json(decision), user, approval_id),
    )
    if not approval:
        return False
    outbox.close_card(db, approval_id, footer)
    if approval.is_for_host:  # the answer is about the host, whether or not a run asks again
        _apply(db, approval, decision)
    return True


def use(db: Sql, approval_id: str) -> Decision | None:
    """Spend a decision before the agent hears it, so that no later run can adopt it as well."""
    approval = _first(
        db,
        "UPDATE approvals SET state = 'used' WHERE id = ? AND state IN ('decided', 'used')"
        " RETURNING *",
        (approval_id,),
    )
    if not approval or not approval.decision:
        return None
    if not approval.is_for_host:
        _apply(db, approval, approval.decision)
    return approval.decision


def _apply(db: Sql, approval: Approval, decision: Decision) -> None:
    """Put the decision into the audit, and store its grant."""
    request = approval.request
    if isinstance(request.subject, ToolState):
        verdict = "allowed" if decision.allowed else "denied"
        db.execute(
            "UPDATE tool_calls SET verdict = ?, decided_by = ? WHERE call_id = ?"
            " AND (turn, run_id) = (SELECT turn, run_id FROM approvals WHERE id = ?)",
            (verdict, decision.by, request.subject.id, approval.id),
        )
    if decision.option is PermissionOption.ALLOW_CONVERSATION and request.grant:
        query = "SELECT conversation FROM turns WHERE id = ?"
        (conversation,) = db.execute(query, (approval.turn_id,)).fetchone()
        conversations.add_grant(db, conversation, request.grant, approval.decided_by)


def withdraw(db: Sql, approval_id: str) -> None:
    approval = get(db, approval_id)
    if not approval or approval.state not in (ApprovalState.OPEN, ApprovalState.DECIDED):
        return
    db.execute("UPDATE approvals SET state = 'withdrawn' WHERE id = ?", (approval_id,))
    # A card that says "Denied" is still right. So is an answer, which the next run is told, and
    # a host that was allowed.
    is_question = isinstance(approval.request.subject, Question)
    if approval.decision and (is_question or approval.is_for_host or not approval.decision.allowed):
        return
    outbox.close_card(db, approval_id, _HOST_WITHDRAWN if approval.is_for_host else WITHDRAWN)


def withdraw_all(db: Sql, turn: Turn, except_run: str = "") -> None:
    query = "SELECT id FROM approvals WHERE turn = ? AND run_id != ?"
    for (approval_id,) in db.execute(query, (turn.id, except_run)).fetchall():
        withdraw(db, approval_id)


def _asked_by_this_run(db: Sql, turn: Turn, request: ApprovalRequest) -> Approval | None:
    """A run that outlives a restart of the hub shows its requests again."""
    query = "SELECT * FROM approvals WHERE turn = ? AND run_id = ? AND request_id = ?"
    return _first(db, query, (turn.id, turn.run_id, request.id))


def _adopt_from_earlier_run(db: Sql, turn: Turn, request: ApprovalRequest) -> Approval | None:
    """An interrupted run may have asked the same. Its card, and any unused answer, carry over."""
    return _first(
        db,
        "UPDATE approvals SET run_id = :run_id, request_id = :request_id, request = :request"
        " WHERE id = (SELECT id FROM approvals"
        "  WHERE turn = :turn AND run_id != :run_id AND fingerprint = :fingerprint"
        "  AND state IN ('open', 'decided') ORDER BY created_at)"
        " RETURNING *",
        {
            "turn": turn.id,
            "run_id": turn.run_id,
            "request_id": request.id,
            "request": to_json(request),
            "fingerprint": request.fingerprint,
        },
    )


def _first(db: Sql, query: str, parameters: Any) -> Approval | None:
    row = db.first(query, parameters)
    return _from_row(row) if row else None


def _from_row(row: sqlite3.Row) -> Approval:
    return Approval(
        id=row["id"],
        turn_id=row["turn"],
        request=from_json(ApprovalRequest, row["request"]),
        state=ApprovalState(row["state"]),
        decision=from_json(Decision, row["decision"]) if row["decision"] else None,
        decided_by=row["decided_by"],
        created_at=row["created_at"],
    )
