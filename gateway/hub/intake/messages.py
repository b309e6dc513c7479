"""Decides which messages are for the agent, and stores them before they are acknowledged."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

import structlog

from gateway.hub.commands import parse
from gateway.hub.commands.parse import ANSWER, COMMANDS, TOO_MANY
from gateway.hub.context import HubContext
from gateway.hub.dispatch.turns import Dispatcher
from gateway.hub.intake.catchup import CatchUp
from gateway.hub.policy.rights import Rights
from gateway.model.chat import ChatPlatform, Message, Place, Press
from gateway.store import approvals, conversations, cursors, turns
from gateway.store.database import Sql, StoreError
from gateway.store.turns import Lane, Turn

T = TypeVar("T")
log = structlog.get_logger()


class Inbox:
    """The `Listener` of one platform."""

    def __init__(
        self,
        core: HubContext,
        platform: ChatPlatform,
        rights: Rights,
        dispatcher: Dispatcher,
        pressed: Callable[[Press], Awaitable[str]],
    ) -> None:
        self._core = core
        self._platform = platform
        self._rights = rights
        self._dispatcher = dispatcher
        self._pressed = pressed
        self.catch_up = CatchUp(core, platform, self.message, rights.serves)

    def connected(self) -> None:
        log.info("connected", platform=self._platform.name)
        self._core.counts["connects"] += 1
        if not self._core.console:
            self.catch_up.connected()

    async def message(self, message: Message) -> None:
        if message.own or not self._rights.serves(message.place):
            return
        if turn := await self._or_exit(self._core.db.write(self._accept, message)):
            self._core.counts["messages"] += 1
            self._dispatcher.arrived(turn)

    async def edited(self, message: Message) -> None:
        if turn := await self._or_exit(self._core.db.write(_reword, message)):
            self._dispatcher.wake(turn.conversation)
        elif message.addressed:  # the mention may have been forgotten at first
            await self.message(message)

    async def deleted(self, place: Place, message_id: str) -> None:
        await self._or_exit(self._dispatcher.discard(place, message_id))

    async def pressed(self, press: Press) -> str:
        return await self._or_exit(self._pressed(press))

    async def _or_exit(self, work: Awaitable[T]) -> T:
        """The chat SDKs would log a listener's error and go on, deaf to every message."""
        try:
            return await work
        except StoreError as error:
            self._core.tasks.create_task(_fail(error))
            return await asyncio.Future[T]()  # unacknowledged, until the hub cancels us

    def _accept(self, db: Sql, message: Message) -> Turn | None:
        if turns.known(db, message.place, message.id):
            return None
        place, settings = message.place, self._core.settings
        by_thread = settings.session_scope == "thread" and not message.direct
        home = conversations.home(db, place, by_thread)
        command, text = parse.parse(message.text)
        if not _for_us(message, command, conversations.find(db, home.key)):
            cursors.overhear(db, message)
            return None

        is_root = place.thread in ("", message.id)
        can_thread = is_root and (not message.direct or self._platform.threads_in_dms)
        if command == "task" and text and can_thread:
            command, by_thread = "", True
        if opened := by_thread and is_root:
            place = home = replace(place, thread=message.id)

        lane, limit = _lane(command), settings.max_queued_per_user
        if not command and text.strip() and approvals.open_question(db, home.key, message):
            command, lane = ANSWER, "instant"
        elif lane != "instant" and turns.waiting_count(db, message.author) >= limit:
            command, lane = TOO_MANY, "instant"
        conversations.create(db, home.key, message.at, opened)
        if not self._core.console:
            cursors.touch(db, place, message)
        return turns.add(
            db,
            message,
            owner=self._core.owner,
            conversation=home.key,
            thread=place.thread,
            lane=lane,
            command=command,
            text=text,
        )


async def _fail(error: Exception) -> None:
    raise error


def _for_us(
    message: Message, command: str, conversation: conversations.Conversation | None
) -> bool:
    if message.bot_name:
        return False
    if message.addressed:
        return True
    if not (message.text.strip() or message.files or message.quoted):
        return False
    if message.direct:
        return True
    if not conversation or message.addresses_other:
        return False
    return conversation.opened or (command in COMMANDS and message.at > conversation.created_at)


def _lane(command: str) -> Lane:
    if not command:
        return "queue"
    return COMMANDS[command].lane if command in COMMANDS else "instant"


def _reword(db: Sql, message: Message) -> Turn | None:
    if not (turn := turns.waiting_as(db, message.place, message.id)):
        return None
    command, text = parse.parse(message.text)
    if command == "task" and turn.place.thread == message.id:  # its thread is open already
        command = ""
    message = replace(turn.message, text=message.text, files=message.files, quoted=message.quoted)
    return turns.reword(db, turn, message, _lane(command), command, text)
