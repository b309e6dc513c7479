"""Requests that wait for a person, and their cards."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, replace

from backends.types import Decision, PermissionOption, Question, ToolState
from gateway.model.chat import Message
from gateway.model.runner import ApprovalRequest
from gateway.store import conversations, outbox
from gateway.store.database import Sql, from_json, to_json
from gateway.store.outbox import Delivery
from gateway.store.turns import Turn

WITHDRAWN = "Withdrawn: the agent no longer asks for this. Nothing was run."


@dataclass(frozen=True)
class Approval:
    id: str
    turn: int
    request: ApprovalRequest
    state: str
    decision: Decision | None
    decided_by: str  # a user id
    created_at: int


def _one(db: Sql, query: str, *parameters: object) -> Approval | None:
    rows: list[sqlite3.Row] = db.execute(query, parameters).fetchall()
    if not rows:
        return None
    row = rows[0]
    decision = from_json(Decision, row["decision"]) if row["decision"] else None
    request = from_json(ApprovalRequest, row["request"])
    by, at = row["decided_by"], row["created_at"]
    return Approval(row["id"], row["turn"], request, row["state"], decision, by, at)


def get(db: Sql, approval_id: str) -> Approval | None:
    return _one(db, "SELECT * FROM approvals WHERE id = ?", approval_id)


def open_question(db: Sql, conversation: str, message: Message) -> Approval | None:
    """The oldest question that this message could be the answer to.

    Outside a thread, a colleague's message is a request of their own.
    """
    return _one(
        db,
        "SELECT a.* FROM turns t JOIN approvals a ON a.turn = t.id"
        " WHERE t.conversation = ? AND t.state IN ('waiting', 'running') AND t.thread = ?"
        " AND (t.thread != '' OR t.author = ?)"
        " AND a.state = 'open' AND a.is_question AND a.created_at < ? ORDER BY a.created_at",
        *(conversation, message.place.thread, message.author, message.at),
    )


def ask(
    db: Sql, turn: Turn, request: ApprovalRequest, card_id: str, card: Sequence[Delivery]
) -> Approval:
    """Post the card, unless an interrupted run left one for exactly the same thing."""
    found = _one(
        db,
        "SELECT * FROM approvals WHERE turn = ? AND run_id = ? AND request_id = ?",
        *(turn.id, turn.run_id, request.id),
    ) or _one(
        db,
        "UPDATE approvals SET run_id = ?1, request_id = ?2, request = ?3 WHERE id = ("
        " SELECT id FROM approvals WHERE turn = ?4 AND run_id != ?1 AND fingerprint = ?5"
        " AND state IN ('open', 'decided') ORDER BY created_at) RETURNING *",
        *(turn.run_id, request.id, to_json(request), turn.id, request.fingerprint),
    )
    if found:
        return found
    withdraw_all(db, turn, but_run=turn.run_id)
    approval = Approval(card_id, turn.id, request, "open", None, "", db.now())
    db.execute(
        "INSERT INTO approvals VALUES (?, ?, ?, ?, ?, ?, ?, 'open', NULL, '', ?)",
        (
            *(card_id, turn.id, turn.run_id, request.id, request.fingerprint, to_json(request)),
            *(isinstance(request.subject, Question), approval.created_at),
        ),
    )
    keyed = [replace(p, key=card_id, keep=True) if p.post.buttons else p for p in card]
    outbox.add(db, turn.owner, keyed)
    return approval


def decide(db: Sql, approval_id: str, decision: Decision, user: str, footer: str) -> bool:
    """The first answer wins."""
    changed = db.execute(
        "UPDATE approvals SET state = 'decided', decision = ?, decided_by = ?"
        " WHERE id = ? AND state = 'open'",
        (to_json(decision), user, approval_id),
    )
    if won := bool(changed.rowcount):
        outbox.close_card(db, approval_id, footer)
    return won


def use(db: Sql, turn: Turn, approval_id: str) -> Decision | None:
    """Spend a decision before the agent hears it, so that it can never let a call run twice."""
    query = "UPDATE approvals SET state = 'used' WHERE id = ? AND state IN ('decided', 'used')"
    approval = _one(db, f"{query} RETURNING *", approval_id)
    if not approval or not (decision := approval.decision):
        return None
    if isinstance(call := approval.request.subject, ToolState):
        db.execute(
            "UPDATE tool_calls SET verdict = ?, decided_by = ?"
            " WHERE turn = ? AND run_id = ? AND call_id = ?",
            (
                "allowed" if decision.allowed else "denied",
                decision.by,
                turn.id,
                turn.run_id,
                call.id,
            ),
        )
    if decision.option is PermissionOption.ALLOW_CONVERSATION and approval.request.grant:
        conversations.grant(db, turn.conversation, approval.request.grant, approval.decided_by)
    return decision


def withdraw(db: Sql, approval_id: str) -> None:
    approval = get(db, approval_id)
    if approval and approval.state in ("open", "decided"):
        db.execute("UPDATE approvals SET state = 'withdrawn' WHERE id = ?", (approval_id,))
        if not approval.decision or approval.decision.allowed:  # a denial stays true
            outbox.close_card(db, approval_id, WITHDRAWN)


def withdraw_all(db: Sql, turn: Turn, but_run: str = "") -> None:
    query = "SELECT id FROM approvals WHERE turn = ? AND run_id != ?"
    for (approval_id,) in db.execute(query, (turn.id, but_run)).fetchall():
        withdraw(db, approval_id)
