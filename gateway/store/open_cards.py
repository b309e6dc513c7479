"""Finds open cards: those of a turn, and those that a message is written under."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.model.chat import Message
from gateway.model.turn import Turn
from gateway.store import approvals, turns
from gateway.store.approvals import Approval
from gateway.store.sql import Sql

# A card counts where its turn was asked for, where it was posted, and in a thread on the card.
# A DM may have been posted to under its person's id, and its messages then name another channel.
_CARDS_AND_COPIES = """
    SELECT a.id, a.created_at, 0 AS is_copy, o.message_id IN (:thread, :reply) AS is_replied_to
    FROM approvals a CROSS JOIN turns t ON t.id = a.turn
    LEFT JOIN outbox o ON o.key = a.id AND o.action = 'post'
    WHERE a.state = 'open' AND a.created_at < :at AND t.platform = :platform
    AND (t.channel = :channel AND t.thread = :thread
        OR (o.channel = :channel OR :direct AND o.channel = :author)
        AND :thread IN (o.thread, o.message_id))
    UNION ALL
    SELECT a.id, a.created_at, 1, o.message_id IN (:thread, :reply)
    FROM approvals a CROSS JOIN card_posts p ON p.approval = a.id
    CROSS JOIN outbox o ON o.key = p.key AND o.action = 'post'
    WHERE a.state = 'open' AND a.created_at < :at AND p.kind = 'copy' AND p.person = :author
    AND o.platform = :platform AND :direct AND :thread IN ('', o.message_id)
    ORDER BY 2
"""


@dataclass(frozen=True, kw_only=True)
class OpenCard:
    approval: Approval
    turn: Turn
    is_copy: bool  # the message is in an approver's DM
    is_replied_to: bool  # the message is a reply to it, or in a thread that begins with it


def above(db: Sql, message: Message) -> list[OpenCard]:
    """Oldest first. Only one, if the message replies to that card."""
    place = message.place
    where = {"platform": place.platform, "channel": place.channel, "thread": place.thread}
    written = {"author": message.author, "at": message.at, "direct": message.direct}
    rows = db.execute(_CARDS_AND_COPIES, where | written | {"reply": message.replies_to})
    cards = []
    for row in rows.fetchall():
        approval = approvals.get(db, row["id"])
        turn = turns.get(db, approval.turn_id) if approval else None
        if approval and turn and turn.is_open:
            card = OpenCard(
                approval=approval,
                turn=turn,
                is_copy=bool(row["is_copy"]),
                is_replied_to=bool(row["is_replied_to"]),
            )
            if card.is_replied_to:
                return [card]
            cards.append(card)
    return cards


def has_asked_since(db: Sql, message: Message, since: int) -> bool:
    """Whether a request of its author's own, in the same place, was open at or after that time."""
    place = message.place
    query = (
        "SELECT 1 FROM turns WHERE platform = ? AND channel = ? AND thread = ? AND author = ?"
        " AND (state IN ('waiting', 'running') OR max(at, finished_at) > ?)"
        " AND at < ? AND lane != 'instant'"
    )
    where = (place.platform, place.channel, place.thread)
    return db.first(query, (*where, message.author, since, message.at)) is not None


def of_turn(db: Sql, turn: Turn) -> list[Approval]:
    """Oldest first, whichever of its runs asked."""
    query = "SELECT * FROM approvals WHERE turn = ? AND state = 'open' ORDER BY created_at, rowid"
    return [approvals.from_row(row) for row in db.execute(query, (turn.id,))]
