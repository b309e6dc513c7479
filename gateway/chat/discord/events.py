"""Carries the socket's events to the listener, one at a time and in order."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import discord
import structlog

from gateway.chat.discord.buttons import action_of
from gateway.chat.discord.commands import Echo, SlashCommands
from gateway.chat.discord.directory import ChannelInfo, DiscordDirectory
from gateway.chat.discord.inbound import MessageReader, command_message
from gateway.chat.discord.people import DiscordPeople
from gateway.chat.discord.rest import INTERACTION_SECONDS, requesting
from gateway.chat.payloads import Unreadable
from gateway.model.chat import Message, Press
from gateway.model.chat_errors import Refused
from gateway.model.platform import Listener

log = structlog.get_logger()

_MAX_NOTE_LENGTH = 1000


class EventQueue:
    """Holds events between discord.py, which cannot wait, and the listener, which may be slow."""

    def __init__(
        self,
        directory: DiscordDirectory,
        people: DiscordPeople,
        reader: MessageReader,
        commands: SlashCommands,
        listener: Listener,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._directory = directory
        self._people = people
        self._reader = reader
        self._commands = commands
        self._listener = listener
        self._tasks = tasks
        self._deliveries: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()

    def on_event(self, event: str, subject: Any) -> None:
        """Queue an event's delivery, if it is one that the listener cares about."""
        match event:
            case "connect" | "message_lost":  # a catch-up may find the message in history
                self._enqueue(self._deliver_connection)
            case "message":
                self._enqueue(self._deliver_message, subject, self._listener.message)
            case "raw_message_edit" if subject.message.edited_at:  # otherwise a link preview
                self._enqueue(self._deliver_message, subject.message, self._listener.edited)
            case "raw_message_delete":
                self._enqueue(self._deliver_deletions, subject.channel_id, [subject.message_id])
            case "raw_bulk_message_delete":
                message_ids = sorted(subject.message_ids)
                self._enqueue(self._deliver_deletions, subject.channel_id, message_ids)
            case "interaction":
                self._on_interaction(subject)

    async def deliver_forever(self) -> None:
        while True:
            deliver = await self._deliveries.get()
            try:
                await deliver()
            except Refused as error:  # a catch-up could not read its channel either
                log.warning("skipped a Discord event", reason=str(error))
            except Exception:
                # Discord never sends an event twice; only a catch-up can find it again.
                log.exception("a Discord event was not taken; catching up")
                self._listener.connected()

    def _enqueue(self, deliver: Callable[..., Awaitable[None]], *arguments: object) -> None:
        self._deliveries.put_nowait(partial(deliver, *arguments))

    def _on_interaction(self, interaction: discord.Interaction) -> None:
        """Discord wants an answer in three seconds, so the answer does not wait in the queue."""
        if not interaction.user:
            raise Unreadable("Interaction has no readable member or user")
        self._people.remember(interaction.user)
        if interaction.type is discord.InteractionType.component:
            acknowledged = self._tasks.create_task(_acknowledge_press(interaction))
            self._enqueue(self._deliver_press, interaction, acknowledged)
        elif interaction.type is discord.InteractionType.application_command:
            echoed = self._tasks.create_task(self._commands.respond(interaction, self._may_use))
            self._enqueue(self._deliver_command, interaction, echoed)

    async def _deliver_connection(self) -> None:
        self._listener.connected()

    async def _deliver_message(
        self, raw: discord.Message, receive: Callable[[Message], Awaitable[None]]
    ) -> None:
        if self._reader.is_echo(raw):
            return  # `_deliver_command` delivers it
        self._people.remember(raw.author)
        async with requesting():  # makes a request only for a thread that was never announced
            channel = await self._directory.info(raw.channel.id, raw.channel)
            message = await self._reader.to_message(raw, channel)
        if message:
            await receive(message)

    async def _deliver_deletions(self, channel_id: int, message_ids: list[int]) -> None:
        async with requesting():
            channel = await self._directory.info(channel_id)
        for message_id in message_ids:
            await self._listener.deleted(channel.place, str(message_id))

    async def _deliver_command(
        self, interaction: discord.Interaction, echoed: Awaitable[Echo | None]
    ) -> None:
        echo = await echoed
        if not echo:
            return
        channel = await self._channel_of(interaction)
        message = command_message(channel, echo.id, interaction.user.id, echo.text)
        await self._listener.message(replace(message, is_private=echo.is_private))

    async def _deliver_press(
        self, interaction: discord.Interaction, acknowledged: Awaitable[None]
    ) -> None:
        action = action_of(cast(Mapping[str, str], interaction.data)["custom_id"])
        note = "That press was not recorded. Please try again."  # unless the listener takes it
        try:
            channel = await self._channel_of(interaction)
            press = Press(channel.place, str(interaction.user.id), action)
            note = await self._listener.pressed(press)
        finally:
            if note and not _being_cancelled():  # a group that is stopping takes no new task
                self._tasks.create_task(_tell_presser(interaction, acknowledged, note))

    async def _may_use(self, interaction: discord.Interaction) -> bool:
        channel = await self._channel_of(interaction)
        return await self._listener.may_use(str(interaction.user.id), channel.place)

    async def _channel_of(self, interaction: discord.Interaction) -> ChannelInfo:
        async with requesting():
            return await self._directory.info(interaction.channel_id or 0, interaction.channel)


def _being_cancelled() -> bool:
    task = asyncio.current_task()
    return task is None or task.cancelling() > 0


async def _acknowledge_press(interaction: discord.Interaction) -> None:
    try:
        async with requesting(INTERACTION_SECONDS):
            await interaction.response.defer()
    except Exception as error:
        log.warning("could not acknowledge a Discord button", error=str(error))


async def _tell_presser(
    interaction: discord.Interaction, acknowledged: Awaitable[None], note: str
) -> None:
    """Show a note to the person who pressed a button, and to nobody else."""
    await acknowledged
    try:
        async with requesting(INTERACTION_SECONDS):
            await interaction.followup.send(
                note[:_MAX_NOTE_LENGTH], ephemeral=True, suppress_embeds=True
            )
    except Exception as error:
        log.warning("could not answer a Discord button", error=str(error))
