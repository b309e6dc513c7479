"""Chat messages as a source of turns: which are for the bot, and what they ask for."""

from __future__ import annotations

from dataclasses import replace

from gateway.clock import DAY
from gateway.hub.commands.parse import asks_for_thread, parse
from gateway.hub.context import HubContext
from gateway.hub.intake.border import skipped_on_error
from gateway.hub.policy import queue_limit
from gateway.hub.policy.rights import Rights
from gateway.hub.turns.closing import TurnCloser
from gateway.hub.turns.submit import TurnQueue
from gateway.model.chat import Message, Place
from gateway.model.turn import (
    Intent,
    NewTurn,
    Origin,
    OriginKind,
    Priority,
    Turn,
    TurnKind,
    TurnResult,
)
from gateway.store import approvals, conversations, cursors, turns
from gateway.store.conversations import Conversation
from gateway.store.sql import Sql


class MessageIntake:
    def __init__(
        self, context: HubContext, rights: Rights, queue: TurnQueue, closer: TurnCloser
    ) -> None:
        self._context = context
        self._rights = rights
        self._queue = queue
        self._closer = closer

    async def received(self, message: Message) -> None:
        """Any message, live or from history. If it is a request, it is stored on return."""
        if message.own or not self._rights.serves(message.place):
            return
        with skipped_on_error("a message", message.place, message=message.id):
            message = self._with_believable_time(message)
            if await self._queue.submit(lambda db: self._turn_for(db, message)):
                self._context.counters.messages.inc()

    async def edited(self, message: Message) -> None:
        with skipped_on_error("an edit", message.place, message=message.id):
            turn = await self._context.db.write(_apply_edit, message)
            if turn:
                self._queue.wake(turn.conversation)
            elif message.addressed:  # the edit may have added a forgotten mention
                await self.received(message)

    async def deleted(self, place: Place, message_id: str) -> None:
        with skipped_on_error("a deletion", place, message=message_id):
            turn = await self._context.db.read(turns.not_yet_started, place, message_id)
            if turn:
                await self._closer.close(turn, TurnResult.DELETED, None)

    def _with_believable_time(self, message: Message) -> Message:
        """Our clock may be hours behind. A time further ahead would upset all later messages."""
        now = self._context.clock.now()
        return replace(message, at=now) if message.at > now + DAY else message

    def _turn_for(self, db: Sql, message: Message) -> NewTurn | None:
        if turns.exists_for(db, message):
            return None
        platform = self._context.platform_of(message.place)
        by_thread = self._context.settings.session_scope == "thread" and not message.direct
        conversation = conversations.key_for(db, message.place, by_thread)
        intent = parse(message.text)
        if not _is_for_us(message, intent, conversations.find(db, conversation)):
            cursors.note_talk(db, message)
            return None

        can_open_thread = message.is_top_level and (platform.threads_in_dms or not message.direct)
        has_thread = can_open_thread or not message.is_top_level
        is_task = has_thread and asks_for_thread(intent) and bool(intent.text)
        if is_task:
            intent = Intent(text=intent.text)
        opens_thread = message.is_top_level and (is_task or by_thread)
        place = replace(message.place, thread=message.id) if opens_thread else message.place

        if platform.keeps_history:
            cursors.remember(db, place, message)
        if opens_thread:
            conversation = place.key
        elif is_task and conversation != place.key:
            # People began this thread, and may go on talking in it. So it is not `opened`.
            conversation = place.key
            cursors.note_talk(db, message)
            cursors.mark_unread(db, place)
        return NewTurn(
            origin=Origin(OriginKind.MESSAGE, message.id),
            requester=message.author,
            requested_at=message.at,
            place=place,
            conversation=conversation,
            intent=self._as_answer_or_over_limit(db, intent, conversation, message, is_task),
            message=message,
            opens_conversation=opens_thread,
        )

    def _as_answer_or_over_limit(
        self, db: Sql, intent: Intent, conversation: str, message: Message, is_task: bool
    ) -> Intent:
        """Words answer an open question, and a request is turned away if its queue is full."""
        has_words = intent.kind is TurnKind.PROMPT and intent.text.strip()
        if has_words and not is_task and approvals.open_question(db, conversation, message):
            return Intent(kind=TurnKind.ANSWER, text=intent.text, priority=Priority.INSTANT)
        would_wait = intent.priority is not Priority.INSTANT
        if would_wait and not queue_limit.has_room(db, self._context.settings, message.author):
            return Intent(kind=TurnKind.OVER_LIMIT, text=intent.text, priority=Priority.INSTANT)
        return intent


def _is_for_us(message: Message, intent: Intent, conversation: Conversation | None) -> bool:
    if message.bot_name:
        return False
    if message.addressed:
        return True
    is_empty = not (message.text.strip() or message.files or message.quoted)
    if is_empty:
        return False
    if message.direct:
        return True
    if not conversation or message.addresses_other:
        return False
    if conversation.opened:
        return True
    # A command needs no mention once the bot has been spoken to here.
    return intent.kind is TurnKind.COMMAND and message.at > conversation.created_at


def _apply_edit(db: Sql, edited: Message) -> Turn | None:
    """Returns the turn that the edit has changed, if any."""
    turn = turns.not_yet_started(db, edited.place, edited.id)
    if not turn or not turn.message:
        return None
    intent = parse(edited.text)
    if asks_for_thread(intent) and not turn.shares_channel:  # it has a thread of its own already
        intent = Intent(text=intent.text)
    message = replace(
        turn.message,
        text=edited.text,
        files=edited.files,
        quoted=edited.quoted,
        quoted_authors=edited.quoted_authors,
    )
    return turns.change_intent(db, turn, intent, message)
