"""Chat messages as a source of turns: what each asks for, and where it is answered."""

from __future__ import annotations

from dataclasses import replace

from gateway.clock import DAY
from gateway.hub.alerts.taking_up import turn_for_alert
from gateway.hub.alerts.threads import is_talk_before_answer
from gateway.hub.commands.parse import as_bare_command, asks_for_thread, may_mean_stop, parse
from gateway.hub.context import HubContext
from gateway.hub.intake.border import skipped_on_error
from gateway.hub.intake.card_answers import answer_to_card
from gateway.hub.policy import listening, queue_limit
from gateway.hub.policy.listening import Heard
from gateway.hub.policy.rights import Rights
from gateway.hub.turns.channel_top import is_at_top
from gateway.hub.turns.closing import TurnCloser
from gateway.hub.turns.submit import TurnQueue
from gateway.hub.turns.talk import Talk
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
from gateway.store import conversations, cursors, own_turns, turns
from gateway.store.sql import Sql


class MessageIntake:
    def __init__(
        self, context: HubContext, rights: Rights, queue: TurnQueue, closer: TurnCloser, talk: Talk
    ) -> None:
        self._context = context
        self._rights = rights
        self._queue = queue
        self._closer = closer
        self._talk = talk

    async def received(self, message: Message) -> None:
        """Any message, live or from history. A request or an alert is stored on return."""
        if message.own or not (message.direct or self._rights.serves(message.place)):
            return
        with skipped_on_error("a message", message.place, message=message.id):
            message = self._with_believable_time(message)
            calls_colleague = await self._talk.calls_colleague(message)
            heard = None

            def describe(db: Sql) -> NewTurn | None:
                nonlocal heard
                if turns.exists_for(db, message):
                    return None
                heard, intent = self._hear(db, message, calls_colleague)
                if heard is Heard.REQUEST:
                    return self._turn_for(db, message, intent)
                return turn_for_alert(db, self._context, message)

            if await self._queue.submit(describe):
                self._context.counters.messages.inc()
            elif heard is Heard.TALK:
                self._talk.explain_once(message)

    async def edited(self, message: Message) -> None:
        with skipped_on_error("an edit", message.place, message=message.id):
            turn = await self._context.db.write(_apply_edit, message)
            if turn:
                self._queue.edited(turn)
            elif message.addressed:  # the edit may have added a forgotten mention
                await self.received(message)
            elif message.place.channel in self._context.settings.watches():
                await self._take_up_edited_alert(message)

    async def deleted(self, place: Place, message_id: str) -> None:
        with skipped_on_error("a deletion", place, message=message_id):
            turn = await self._context.db.read(turns.not_yet_started, place, message_id)
            if turn:
                await self._closer.close(turn, TurnResult.DELETED, None)

    async def _take_up_edited_alert(self, message: Message) -> None:
        """Some bots post first, and fill in the text later."""

        def describe(db: Sql) -> NewTurn | None:
            if turns.exists_for(db, message):
                return None
            return turn_for_alert(db, self._context, self._with_believable_time(message))

        if not message.own:
            await self._queue.submit(describe)

    def _with_believable_time(self, message: Message) -> Message:
        """Replace a time that is over a day ahead, which would put later messages out of order."""
        now = self._context.clock.now()
        return replace(message, at=now) if message.at > now + DAY else message

    def _hear(self, db: Sql, message: Message, calls_colleague: bool) -> tuple[Heard, Intent]:
        """Whether it is for the bot, and what it asks for. One that is not is noted as talk."""
        intent = parse(message.text)
        if answer := answer_to_card(db, message, intent):
            return Heard.REQUEST, as_bare_command(message) or answer
        if not self._rights.serves(message.place):  # an approver's DM, which is for cards alone
            return Heard.NOT_OURS, intent
        conversation = self._conversation_of(db, message)
        heard = listening.hear(db, message, intent, conversation, calls_colleague=calls_colleague)
        if heard is not Heard.NOT_OURS and is_talk_before_answer(db, message, intent, conversation):
            heard = Heard.ASIDE
        if self._stops_own_turn(db, message, heard, conversation):
            return Heard.REQUEST, parse("!stop")
        if heard is not Heard.REQUEST:
            self._talk.note(db, message, heard)
        return heard, as_bare_command(message) or intent

    def _stops_own_turn(self, db: Sql, message: Message, heard: Heard, conversation: str) -> bool:
        """Whether words such as "please stop" mean the author's open turn, even if muted."""
        is_for_colleague = message.addresses_other and not message.is_to_bot
        if heard is Heard.NOT_OURS or is_for_colleague or not may_mean_stop(message):
            return False
        theirs = own_turns.still_open(db, message.author, message.place, message.at)
        if is_at_top(self._context.settings, message):
            return bool(theirs)
        return any(turn.conversation == conversation for turn in theirs)

    def _conversation_of(self, db: Sql, message: Message) -> str:
        return conversations.key_for(db, message.place, self._is_by_thread(message))

    def _is_by_thread(self, message: Message) -> bool:
        return self._context.settings.session_scope == "thread" and not message.direct

    def _turn_for(self, db: Sql, message: Message, intent: Intent) -> NewTurn:
        conversation = self._conversation_of(db, message)
        platform = self._context.platform_of(message.place)
        stays_in_place = intent.kind is TurnKind.ANSWER or message.is_private
        by_thread = self._is_by_thread(message) and not stays_in_place
        can_open_thread = message.is_top_level and (platform.threads_in_dms or not message.direct)
        has_thread = can_open_thread or not message.is_top_level
        is_task = has_thread and asks_for_thread(intent) and bool(intent.text)
        if is_task:
            intent = Intent(text=intent.text)
        opens_thread = message.is_top_level and (is_task or by_thread)
        place = replace(message.place, thread=message.id) if opens_thread else message.place

        if platform.keeps_history and not message.is_private:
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
            intent=self._within_limit(db, intent, message),
            message=message,
            opens_conversation=opens_thread,
        )

    def _within_limit(self, db: Sql, intent: Intent, message: Message) -> Intent:
        """A request is turned away if its author's queue is full."""
        would_wait = intent.priority is not Priority.INSTANT
        if would_wait and not queue_limit.has_room(db, self._context.settings, message.author):
            return Intent(kind=TurnKind.OVER_LIMIT, text=intent.text, priority=Priority.INSTANT)
        return intent


def _apply_edit(db: Sql, edited: Message) -> Turn | None:
    """Returns the turn that the edit has changed, if any. An alert's text is never a request."""
    turn = turns.not_yet_started(db, edited.place, edited.id)
    if not turn or not turn.message or turn.origin.kind is not OriginKind.MESSAGE:
        return None
    intent = as_bare_command(edited) or parse(edited.text)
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
