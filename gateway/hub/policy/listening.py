"""Which messages are for the bot. docs/chat.md states the rule for people."""

from __future__ import annotations

from enum import Enum, auto

from gateway.hub.policy import small_talk
from gateway.model.chat import Message
from gateway.model.turn import Intent, TurnKind
from gateway.store import conversations, talk
from gateway.store.sql import Sql


class Heard(Enum):
    REQUEST = auto()
    TALK = auto()  # in a thread of the bot's, where its author may have expected an answer
    ASIDE = auto()  # talk that needs no hint on how to address the bot, as in a muted thread
    NOT_OURS = auto()  # where the bot takes no part unasked


def hear(
    db: Sql,
    message: Message,
    intent: Intent,
    conversation_key: str,
    *,
    calls_colleague: bool = False,
) -> Heard:
    heard = _hear_afresh(db, message, intent, conversation_key, calls_colleague)
    # Catch-up reads a skipped message again, maybe hours later and after an edit.
    if heard is Heard.REQUEST and not message.is_to_bot and talk.stays_skipped(db, message):
        return Heard.ASIDE
    return heard


def _hear_afresh(
    db: Sql, message: Message, intent: Intent, conversation_key: str, calls_colleague: bool
) -> Heard:
    if message.bot_name:
        return Heard.NOT_OURS
    if message.mentions_bot:
        return Heard.REQUEST
    if not (message.text.strip() or message.files or message.quoted):
        return Heard.NOT_OURS
    if message.direct:
        return Heard.REQUEST

    conversation = conversations.find(db, conversation_key)
    is_our_thread = message.only_by_thread or (conversation is not None and conversation.opened)
    if message.addresses_other:
        return Heard.ASIDE if is_our_thread else Heard.NOT_OURS
    # A command needs no mention once the bot has been spoken to here.
    was_spoken_to = conversation is not None and message.at > conversation.created_at
    if intent.kind is TurnKind.COMMAND and was_spoken_to:
        return Heard.REQUEST
    if intent.kind is not TurnKind.PROMPT and is_our_thread:
        return Heard.REQUEST

    match _mute_command_in_force(db, message):
        case "unmute":
            return Heard.REQUEST
        case "mute":
            return Heard.ASIDE
    if not is_our_thread:
        return Heard.NOT_OURS
    if _only_thanks_for_answer(db, message):
        return Heard.ASIDE
    return Heard.TALK if calls_colleague or _is_talk(db, message) else Heard.REQUEST


def _mute_command_in_force(db: Sql, message: Message) -> str:
    """The latest `!mute` or `!unmute` that counts, or an empty string.

    A command that is not carried out yet may still be refused, so it counts only if it is
    `!unmute`. The message's turn waits behind it, and is checked again before it starts.
    """
    if message.is_top_level:
        return ""
    for command, is_done in talk.mute_commands(db, message):
        if is_done or command == "unmute":
            return command
    return ""


def _only_thanks_for_answer(db: Sql, message: Message) -> bool:
    """After the agent's question, "great, thanks" may be the reply to it."""
    if message.files or message.quoted or not small_talk.is_only_thanks(message.text):
        return False
    answer = talk.last_answer(db, message)
    return answer is not None and not small_talk.asks(answer.text)


def _is_talk(db: Sql, message: Message) -> bool:
    text = message.text
    speakers = talk.who_spoke_to_bot(db, message)
    # Under a post of the bot's, the first person to ask for something starts the thread.
    if speakers and message.author not in speakers:
        return not small_talk.is_order(text) or talk.has_only_refusals(db, message)
    if message.files or message.quoted:
        return False

    if small_talk.is_only_emoji(text):
        answer = _answer_it_follows(db, message)
        is_asked = answer is not None and small_talk.asks_or_offers(answer.text)
        return not (is_asked and small_talk.has_thumbs_up(text))
    if not small_talk.is_small_talk(text):
        return small_talk.is_yes_or_no_with_more(text) and talk.follows_question(db, message)

    others_talk = talk.have_others_talked(db, message)
    if not others_talk and speakers == {message.author}:
        return False  # nobody else is here to talk to
    if answer := _answer_it_follows(db, message):
        return not (small_talk.agrees(text) or _replies_to_offer(text, answer))
    starts_thread = not speakers and not others_talk
    return not (starts_thread and small_talk.agrees(text))


def _answer_it_follows(db: Sql, message: Message) -> talk.LastAnswer | None:
    """The thread's latest answer, if it was for this author and no colleague came between.

    After an agent's question, only a colleague's question comes between.
    """
    answer = talk.last_answer(db, message)
    if not answer or answer.requester != message.author:
        return None
    only_questions = small_talk.asks_or_offers(answer.text)
    if talk.have_others_talked(db, message, since=answer.at, only_questions=only_questions):
        return None
    return answer


def _replies_to_offer(text: str, answer: talk.LastAnswer) -> bool:
    """Even "no", "great" or "all" may be the reply that the agent has asked for."""
    return small_talk.asks_or_offers(answer.text) and not small_talk.is_question(text)
