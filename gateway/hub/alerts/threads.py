"""In an alert's thread, the bot hears only mentions until it has answered there."""

from __future__ import annotations

from gateway.model.chat import Message
from gateway.model.turn import Intent, Turn, TurnKind
from gateway.store import watches
from gateway.store.sql import Sql
from gateway.store.wakes import has_person_spoken_since


def is_talk_before_answer(db: Sql, message: Message, intent: Intent, conversation: str) -> bool:
    """Whether it is written under an alert that the agent is still silently working on."""
    if message.is_top_level or message.is_to_bot or intent.kind is not TurnKind.PROMPT:
        return False
    turn_id = watches.open_alert_turn(db, conversation)
    return turn_id is not None and not has_person_spoken_since(db, conversation, turn_id)


def leave_unanswered(db: Sql, turn: Turn) -> None:
    """The alert got no answer. Stop listening there, unless someone has spoken to the bot."""
    if not has_person_spoken_since(db, turn.conversation, turn.id):
        watches.leave_thread(db, turn.conversation)
