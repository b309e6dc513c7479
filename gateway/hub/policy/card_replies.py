"""Which open cards a message can be the answer to. Whether its author may answer comes later."""

from __future__ import annotations

from backends.types import Question
from gateway.clock import MINUTE
from gateway.model.chat import Message
from gateway.model.denials import reason_in
from gateway.store import open_cards, talk
from gateway.store.open_cards import OpenCard
from gateway.store.sql import Sql

DENY_COMMAND = "deny"
# In a channel, the asker soon goes back to talking with colleagues.
_WITHOUT_MENTION_FOR = 15 * MINUTE
# For this long after its answer, an approver's "no" may be about a request of their own.
_OWN_REQUEST_IS_FRESH_FOR = 15 * MINUTE


def cards_meant_by(db: Sql, message: Message, words: str) -> list[OpenCard]:
    """Oldest first."""
    if not words.strip() or (message.addresses_other and not message.is_to_bot):
        return []
    return [card for card in open_cards.above(db, message) if _is_meant(db, card, message, words)]


def _is_meant(db: Sql, card: OpenCard, message: Message, words: str) -> bool:
    approval = card.approval
    denies = reason_in(words) is not None and not approval.is_question
    if card.is_copy:  # an approver's DM is also their own conversation with the agent
        since = approval.created_at - _OWN_REQUEST_IS_FRESH_FOR
        return denies and not open_cards.has_asked_since(db, message, since)
    subject = approval.request.subject
    if isinstance(subject, Question) and _answers(card, subject, message, words):
        return True
    return denies and (message.is_to_bot or _denies_without_mention(db, card, message))


def _answers(card: OpenCard, question: Question, message: Message, words: str) -> bool:
    is_in_thread = bool(message.place.thread)
    if message.author != card.turn.requester:
        # Outside a thread, what a colleague writes to the bot is a request of their own.
        return message.is_to_bot and is_in_thread
    is_soon = message.at - card.approval.created_at < _WITHOUT_MENTION_FOR
    is_choice = words.strip().lower() in (choice.lower() for choice in question.choices)
    return message.is_to_bot or is_in_thread or is_soon or is_choice


def _denies_without_mention(db: Sql, card: OpenCard, message: Message) -> bool:
    """In a channel, or after a colleague's question, a "no" may well be for a person."""
    approval = card.approval
    is_awaited = message.author == card.turn.requester or approval.needs_approver
    if not is_awaited or not message.place.thread:
        return False
    return not talk.have_others_talked(db, message, since=approval.created_at, only_questions=True)
