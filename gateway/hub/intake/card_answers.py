"""Tells whether a message answers a card. Such a message is for the bot, mention or not."""

from __future__ import annotations

from gateway.hub.policy.card_replies import DENY_COMMAND, cards_meant_by
from gateway.model.chat import Message
from gateway.model.turn import Intent, Priority, TurnKind
from gateway.store import card_posts, open_cards
from gateway.store.sql import Sql


def answer_to_card(db: Sql, message: Message, intent: Intent) -> Intent | None:
    """`intent` is what its text asks for, were there no card."""
    if message.bot_name:
        return None
    if intent.command == DENY_COMMAND:
        is_approvers_dm = card_posts.has_had_copy(db, message)
        return intent if is_approvers_dm or open_cards.above(db, message) else None
    if intent.kind is TurnKind.PROMPT and cards_meant_by(db, message, intent.text):
        return Intent(kind=TurnKind.ANSWER, text=intent.text, priority=Priority.INSTANT)
    return None
