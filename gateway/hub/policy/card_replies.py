"""Which open cards a message can be the answer to. Whether its author may answer comes later."""

from __future__ import annotations

from backends.types import Question
from gateway.clock import MINUTE
from gateway.model.chat import Message
from gateway.model.denials import reason_in
from gateway.store import open_cards
from gateway.store.open_cards import OpenCard
from gateway.store.sql import Sql

DENY_COMMAND = "deny"
# In a channel, the asker soon goes back to talking with colleagues.
_WITHOUT_MENTION_FOR = 15 * MINUTE


def cards_meant_by(db: Sql, message: Message, words: str) -> list[OpenCard]:
    """Oldest first."""
    if not words.strip() or (message.addresses_other and not message.is_to_bot):
        return []
    return [card for card in open_cards.above(db, message) if _is_meant(db, card, message, words)]


def _is_meant(db: Sql, card: OpenCard, message: Message, words: str) -> bool:
    approval = card.approval
    denies = reason_in(words) is not None and not approval.is_question
    if card.is_copy:  # an approver's DM is also their own conversation with the agent
        return denies and not open_cards.has_asked_since(db, message, approval.created_at)
    subject = approval.request.subject
    if not denies and not isinstance(subject, Question):
        return False

    is_in_thread = bool(message.place.thread)
    if message.author == card.turn.requester:
        is_soon = message.at - approval.created_at < _WITHOUT_MENTION_FOR
        choices = subject.choices if isinstance(subject, Question) else ()
        is_choice = words.strip().lower() in (choice.lower() for choice in choices)
        return message.is_to_bot or is_in_thread or is_soon or is_choice
    if denies:
        return message.is_to_bot or (is_in_thread and approval.needs_approver)
    # Outside a thread, what a colleague writes to the bot is a request of their own.
    return message.is_to_bot and is_in_thread
