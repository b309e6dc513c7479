"""Which open cards a message can be the answer to. Whether its author may answer comes later."""

from __future__ import annotations

from backends.types import Question
from gateway.clock import MINUTE
from gateway.hub.policy import small_talk
from gateway.model.chat import Message
from gateway.model.denials import consents, reason_in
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
    decides = not approval.is_question and (reason_in(words) is not None or consents(words))
    if card.is_copy:
        return decides and (card.is_replied_to or not _may_be_for_own_agent(db, card, message))
    subject = approval.request.subject
    if isinstance(subject, Question) and _answers(db, card, subject, message, words):
        return True
    return decides and (message.is_to_bot or _decides_without_mention(db, card, message))


def _may_be_for_own_agent(db: Sql, card: OpenCard, message: Message) -> bool:
    """An approver's DM is also their own conversation."""
    since = card.approval.created_at - _OWN_REQUEST_IS_FRESH_FOR
    return bool(message.replies_to) or open_cards.has_asked_since(db, message, since)


def _answers(db: Sql, card: OpenCard, question: Question, message: Message, words: str) -> bool:
    is_in_thread = bool(message.place.thread)
    if message.author != card.turn.requester:
        # Outside a thread, what a colleague writes to the bot is a request of their own.
        return message.is_to_bot and is_in_thread
    if message.is_to_bot or words.strip().lower() in map(str.lower, question.choices):
        return True
    is_chatty = small_talk.is_yes_or_no_with_more(words) or small_talk.is_small_talk(words)
    if is_chatty and _has_colleague_asked(db, card, message):
        return False
    return is_in_thread or message.at - card.approval.created_at < _WITHOUT_MENTION_FOR


def _decides_without_mention(db: Sql, card: OpenCard, message: Message) -> bool:
    """In a channel, or after a colleague's question, a "no" may well be for a person."""
    is_awaited = message.author == card.turn.requester or card.approval.needs_approver
    is_in_thread = bool(message.place.thread)
    return is_awaited and is_in_thread and not _has_colleague_asked(db, card, message)


def _has_colleague_asked(db: Sql, card: OpenCard, message: Message) -> bool:
    since = card.approval.created_at
    return talk.have_others_talked(db, message, since=since, only_questions=True)
