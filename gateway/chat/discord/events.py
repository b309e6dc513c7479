"""Carries the socket's events to the listener, one at a time and in order."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, cast

import discord
import structlog

from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.directory import DiscordDirectory
from gateway.chat.discord.inbound import MessageReader, command
from gateway.chat.discord.rest import requesting
from gateway.chat.discord.slash import echo_of
from gateway.model.chat import ChatError, Fatal, Listener, Press

log = structlog.get_logger()

ANSWER_SECONDS = 10.0


class EventRelay:
    def __init__(
        self,
        client: DiscordClient,
        directory: DiscordDirectory,
        listener: Listener,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._reader = MessageReader(client, directory)
        self._directory = directory
        self._listener = listener
        self._tasks = tasks
        self._queue: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()

    def accept(self, event: str, subject: Any) -> None:
        put = self._queue.put_nowait
        if event == "connect":
            put(self._connected)
        elif event == "message":
            put(partial(self._message, subject, self._listener.message))
        elif event == "raw_message_edit" and subject.message.edited_at:  # not a link preview
            put(partial(self._message, subject.message, self._listener.edited))
        elif event == "raw_message_delete":
            put(partial(self._deleted, subject.channel_id, [subject.message_id]))
        elif event == "raw_bulk_message_delete":
            put(partial(self._deleted, subject.channel_id, sorted(subject.message_ids)))
        elif event == "interaction":
            # Discord wants an answer in three seconds, so that does not wait in the queue.
            self._directory.saw(subject.user)
            if subject.type is discord.InteractionType.component:
                put(partial(self._pressed, subject, self._tasks.create_task(_defer(subject))))
            elif subject.type is discord.InteractionType.application_command:
                put(partial(self._command, subject, self._tasks.create_task(_echo(subject))))

    async def deliver(self) -> None:
        while True:
            step = await self._queue.get()
            try:
                await step()
            except Exception:
                # Discord never sends an event twice; only a catch-up can find it again.
                log.exception("a Discord event was not taken; catching up")
                self._listener.connected()

    async def _connected(self) -> None:
        self._listener.connected()

    async def _message(self, raw: discord.Message, hand: Callable[..., Awaitable[None]]) -> None:
        if self._reader.is_echo(raw):
            return  # `_command` delivers it
        self._directory.saw(raw.author)
        async with requesting():  # makes a request only for a thread that was never announced
            site = await self._directory.site(raw.channel.id, raw.channel)
            message = await self._reader.message(raw, site)
        if message:
            await hand(message)

    async def _deleted(self, channel_id: int, message_ids: list[int]) -> None:
        async with requesting():
            site = await self._directory.site(channel_id)
        for message_id in message_ids:
            await self._listener.deleted(site.place, str(message_id))

    async def _command(self, event: discord.Interaction, echo: Awaitable[int | None]) -> None:
        if echo_id := await echo:
            async with requesting():
                site = await self._directory.site(event.channel_id or 0, event.channel)
            await self._listener.message(command(site, echo_id, event.user.id, echo_of(event)))

    async def _pressed(self, event: discord.Interaction, deferred: Awaitable[None]) -> None:
        action = cast(Mapping[str, str], event.data)["custom_id"].partition(":")[2]
        note = "That press was not recorded. Please try again."
        try:
            async with requesting():
                site = await self._directory.site(event.channel_id or 0, event.channel)
            note = await self._listener.pressed(Press(site.place, str(event.user.id), action))
        finally:
            task = asyncio.current_task()
            if note and task and not task.cancelling():
                self._tasks.create_task(_whisper(event, deferred, note))


async def _defer(event: discord.Interaction) -> None:
    try:
        async with requesting(ANSWER_SECONDS):
            await event.response.defer()
    except (ChatError, Fatal) as error:
        log.warning("could not acknowledge a Discord button", error=str(error))


async def _whisper(event: discord.Interaction, deferred: Awaitable[None], note: str) -> None:
    await deferred
    try:
        async with requesting(ANSWER_SECONDS):
            await event.followup.send(note[:1000], ephemeral=True, suppress_embeds=True)
    except (ChatError, Fatal) as error:
        log.warning("could not answer a Discord button", error=str(error))


async def _echo(event: discord.Interaction) -> int | None:
    """Show the command, so that the answer has a message to reply to or open a thread from."""
    try:
        async with requesting(ANSWER_SECONDS):
            sent = await event.response.send_message(echo_of(event), suppress_embeds=True)
            return sent.message_id or (await event.original_response()).id
    except (ChatError, Fatal) as error:
        log.warning("could not answer a Discord slash command", error=str(error))
        return None
