"""What becomes of a message that is not for the bot."""

from __future__ import annotations

import structlog

from gateway.clock import HOUR
from gateway.hub.context import HubContext
from gateway.hub.look_ups import LookUps
from gateway.hub.output import posts
from gateway.hub.policy import listening, small_talk
from gateway.hub.policy.listening import Heard
from gateway.hub.policy.rights import Rights
from gateway.hub.turns.closing import TurnCloser
from gateway.model.chat import Message, Place, Reply
from gateway.model.turn import Intent, OriginKind, Turn, TurnKind, TurnResult
from gateway.store import conversations, cursors, marks, outbox, runs, talk, turns
from gateway.store.errors import StoreError
from gateway.store.runs import Ending
from gateway.store.sql import Sql

_HOW_TO_ADDRESS = (
    "I stay out of talk here. **If that was for me, mention me**, and I will read it.\n\n"
    "In this thread, `!unmute` makes me answer everything, and `!mute` only mentions."
)
_OLDEST_TO_EXPLAIN = HOUR  # so that a long outage does not end with a post in every thread
_LOOK_UP_ATTEMPTS = 3
_MOST_COLLEAGUES = 10  # whose names are looked up for one message

log = structlog.get_logger()


class Talk:
    def __init__(self, context: HubContext, rights: Rights, closer: TurnCloser) -> None:
        self._context = context
        self._rights = rights
        self._closer = closer

    def note(self, db: Sql, message: Message, heard: Heard) -> None:
        """The agent reads it with the thread's next request."""
        cursors.note_talk(db, message)
        if heard is not Heard.NOT_OURS:
            talk.add_remark(db, message, is_question=small_talk.is_question(message.text))

    async def calls_colleague(self, message: Message) -> bool:
        """As "cc @bob" does, or "bob, can you look?" if bob has written in the thread."""
        if message.is_to_bot or message.is_top_level or message.bot_name:
            return False
        names = small_talk.names_called(message.text)
        if not names or any(map(small_talk.is_mention, names)):
            return bool(names)
        context, place = self._context, message.place
        colleagues = await context.db.read(talk.colleagues, message, _MOST_COLLEAGUES)
        platform = context.platform_of(place)
        people = await LookUps(context.clock).each(
            colleagues, lambda user: platform.person(user, place)
        )
        return any(small_talk.first_name(person.name) in names for person in people.values())

    def explain_once(self, message: Message) -> None:
        """Say how to address the bot. It needs a look-up, for which the caller does not wait."""
        if self._context.clock.now() - message.at < _OLDEST_TO_EXPLAIN:
            self._context.tasks.create_task(self._explain(message))

    async def close_if_talk(self, turn: Turn) -> bool:
        """Close a turn if its message has turned out to be talk.

        A `!mute` before it may have been missed, or not yet carried out, when it was stored.
        """
        message = turn.message
        if not message or not _may_be_talk(turn, message):
            return False
        db = self._context.db
        heard = await db.read(listening.hear, message, Intent(text=turn.text), turn.conversation)
        if heard is Heard.REQUEST:
            return False

        def close(db: Sql) -> bool:
            self.note(db, message, heard)
            return runs.close(db, turn, Ending(result=TurnResult.TALK))

        if await self._closer.close_with(close, turn, TurnResult.TALK) and heard is Heard.TALK:
            self.explain_once(message)
        return True

    async def _explain(self, message: Message) -> None:
        context, place = self._context, message.place
        mark = f"how to address:{place.key}"

        def store(db: Sql) -> None:
            if talk.has_only_refusals(db, message) or turns.was_served(db, message):
                return
            if marks.add(db, mark):
                reply = Reply(_HOW_TO_ADDRESS)
                outbox.add(db, context.owner, posts.for_place(context, place, reply))

        try:
            if await context.db.read(marks.exists, mark):
                return
            author = await self._rights.person(message.author, place, _LOOK_UP_ATTEMPTS)
            repository = await context.db.read(_repository_of, place)
            may_use_bot = self._rights.may_use(author, place)
            if may_use_bot and self._rights.may_use_repository(author, place, repository):
                await context.db.write(store)
        except StoreError:
            raise
        except Exception as error:  # the thread's next talk tries again
            log.info("talk not explained", place=place.key, error=repr(error))


def _repository_of(db: Sql, thread: Place) -> str:
    return conversations.get(db, conversations.key_for(db, thread, by_thread=False)).repository


def _may_be_talk(turn: Turn, message: Message) -> bool:
    """Plain words in a thread, with no mention, on which no work has begun."""
    if turn.origin.kind is not OriginKind.MESSAGE or turn.run_id or turn.confirmed_at:
        return False
    is_plain = turn.kind is TurnKind.PROMPT and turn.text == message.text
    return is_plain and not message.is_to_bot and not message.is_top_level
