"""Requests that wait for a person, and their cards."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from backends.types import Decision, PermissionOption, Question, ToolState
from gateway.model.connections import is_connection
from gateway.model.own_tools import ATTACH_TOOL
from gateway.model.runner import AnsweredQuestion, ApprovalRequest
from gateway.model.turn import Turn
from gateway.store import card_posts, conversations, outbox, turns
from gateway.store.outbox import Delivery
from gateway.store.sql import Sql, from_json, to_json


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
    needs_approver: bool = False  # its requester cannot allow it alone
    seeks_approvers: bool = False  # the platform was too slow to say who can
    is_reminded: bool = False

    @property
    def is_question(self) -> bool:
        """Whether it is a plain question. A plan is not, since its answer permits something."""
        subject = self.request.subject
        return isinstance(subject, Question) and not subject.is_plan

    @property
    def is_for_host(self) -> bool:
        subject = self.request.subject
        return isinstance(subject, ToolState) and is_connection(subject)


def get(db: Sql, approval_id: str) -> Approval | None:
    return _first(db, "SELECT * FROM approvals WHERE id = ?", (approval_id,))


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
    return [from_row(row) for row in rows]


def unheard_answers(db: Sql, turn: Turn) -> tuple[AnsweredQuestion, ...]:
    """What people said to earlier runs too late for them: answers, and reasons for denials."""
    query = "SELECT * FROM approvals WHERE turn = ? AND state = 'decided' ORDER BY created_at"
    answers = []
    for approval in map(from_row, db.execute(query, (turn.id,))):
        subject, decision = approval.request.subject, approval.decision
        if decision and isinstance(subject, Question):
            answers.append(AnsweredQuestion(subject, decision))
        elif decision and decision.has_reason and isinstance(subject, ToolState):
            asked = f"May I use {subject.name}? {subject.command or ', '.join(subject.paths)}"
            answers.append(AnsweredQuestion(Question(asked.strip()), decision))
    return tuple(answers)


def reasons_given_since(db: Sql, turn: Turn) -> tuple[AnsweredQuestion, ...]:
    """The reasons for which people denied a push or an attachment since the last answer.

    Those cards came after the agent had finished, so it is told with this turn.
    """
    rows = db.execute(
        "SELECT a.* FROM approvals a CROSS JOIN turns t ON t.id = a.turn"
        " WHERE a.turn > :turn - :lately AND json_extract(a.decision, '$.has_reason')"
        " AND t.conversation = :conversation"
        " AND t.epoch = (SELECT epoch FROM conversations WHERE key = :conversation)"
        " AND t.started_at >= (SELECT coalesce(max(started_at), 0) FROM turns"
        "  WHERE conversation = :conversation AND answer IS NOT NULL)"
        " AND a.turn != :turn ORDER BY a.created_at",
        {"conversation": turn.conversation, "turn": turn.id, "lately": turns.RECENT_COUNT},
    )
    return tuple(
        AnsweredQuestion(Question(asked), approval.decision)
        for approval in map(from_row, rows)
        if approval.decision and (asked := _asked_after_the_agent(approval.request))
    )


def _asked_after_the_agent(request: ApprovalRequest) -> str:
    """Empty if an agent waited for the answer."""
    subject = request.subject
    if request.publish:
        return "May this work be pushed?"
    if isinstance(subject, ToolState) and subject.name == ATTACH_TOOL:
        return f"May I attach {', '.join(subject.paths)}?"
    return ""


def denied_hosts(db: Sql, turn: Turn) -> tuple[str, ...]:
    """The grants of the hosts that were denied to any of the turn's runs."""
    query = "SELECT * FROM approvals WHERE turn = ? AND decision IS NOT NULL ORDER BY created_at"
    return tuple(
        approval.request.grant
        for approval in map(from_row, db.execute(query, (turn.id,)))
        if approval.is_for_host and approval.decision and not approval.decision.allowed
    )


def take_up(db: Sql, turn: Turn, request: ApprovalRequest) -> Approval | None:
    """The existing card for exactly this request, from this run or an earlier one, if any."""
    return _asked_by_this_run(db, turn, request) or _adopt_from_earlier_run(db, turn, request)


def add(db: Sql, turn: Turn, request: ApprovalRequest, approval_id: str) -> Approval:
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
    return from_row(db.insert("approvals", row, "RETURNING *").fetchall()[0])


def post_card(db: Sql, turn: Turn, approval: Approval, card: Sequence[Delivery]) -> None:
    for delivery in card:
        if delivery.post.buttons:  # this post is edited when the card is answered
            delivery = replace(delivery, key=approval.id, keep=True)
        outbox.add(db, turn.owner, [delivery])


def note_search(db: Sql, approval_id: str, *, needs_approver: bool, seeks_approvers: bool) -> None:
    """Store the result of looking for a card's approvers. `Approval` explains the two flags."""
    query = "UPDATE approvals SET needs_approver = ?, seeks_approvers = ? WHERE id = ?"
    db.execute(query, (needs_approver, seeks_approvers, approval_id))


def note_reminder(db: Sql, approval_id: str) -> None:
    db.execute("UPDATE approvals SET is_reminded = 1 WHERE id = ?", (approval_id,))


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
    card_posts.close(db, approval_id, footer)
    if approval.is_for_host:  # the answer is about the host, whether or not a run asks again
        _apply(db, approval, decision)
    return True


def use(db: Sql, approval_id: str) -> Decision | None:
    """Mark a decision as used before the agent hears it, so that no later run gets it too."""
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
    # Some cards keep their text, since it is still true: a denial, an answer to a question (which
    # the next run is told), and a host that was allowed.
    is_question = isinstance(approval.request.subject, Question)
    if approval.decision and (is_question or approval.is_for_host or not approval.decision.allowed):
        return
    is_stopped = db.first(
        "SELECT 1 FROM turns WHERE id = ? AND stop_note != ''", (approval.turn_id,)
    )
    why = "the turn was stopped" if is_stopped else "the agent no longer asks for this"
    outcome = "No connection was made" if approval.is_for_host else "Nothing was run"
    card_posts.close(db, approval_id, f"Withdrawn: {why}. {outcome}.")


def withdraw_all(db: Sql, turn: Turn, except_run: str = "") -> None:
    query = "SELECT id FROM approvals WHERE turn = ? AND run_id != ?"
    for (approval_id,) in db.execute(query, (turn.id, except_run)).fetchall():
        withdraw(db, approval_id)


def _asked_by_this_run(db: Sql, turn: Turn, request: ApprovalRequest) -> Approval | None:
    """A run that outlives a restart of the hub shows its requests again."""
    query = "SELECT * FROM approvals WHERE turn = ? AND run_id = ? AND request_id = ?"
    return _first(db, query, (turn.id, turn.run_id, request.id))


def _adopt_from_earlier_run(db: Sql, turn: Turn, request: ApprovalRequest) -> Approval | None:
    """An interrupted run may have asked the same. Its card, and any unused answer, carry over.

    A former fingerprint ignores the file's content, so it finds only an earlier version's card.
    """
    return _first(
        db,
        "UPDATE approvals SET run_id = :run_id, request_id = :request_id, request = :request,"
        " fingerprint = :fingerprint"
        " WHERE id = (SELECT id FROM approvals"
        "  WHERE turn = :turn AND run_id != :run_id AND (fingerprint = :fingerprint"
        "   OR fingerprint IN (SELECT value FROM json_each(:request, '$.former_fingerprints'))"
        "   AND json_type(request, '$.former_fingerprints') IS NULL)"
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
    return from_row(row) if row else None


def from_row(row: sqlite3.Row) -> Approval:
    return Approval(
        id=row["id"],
        turn_id=row["turn"],
        request=from_json(ApprovalRequest, row["request"]),
        state=ApprovalState(row["state"]),
        decision=from_json(Decision, row["decision"]) if row["decision"] else None,
        decided_by=row["decided_by"],
        created_at=row["created_at"],
        needs_approver=bool(row["needs_approver"]),
        seeks_approvers=bool(row["seeks_approvers"]),
        is_reminded=bool(row["is_reminded"]),
    )
