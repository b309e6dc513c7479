"""`ChatPlatform` for Discord."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import discord
from discord.http import Route

from gateway.chat.discord import checks, render, slash
from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.directory import ChannelInfo, DiscordDirectory
from gateway.chat.discord.events import EventRelay
from gateway.chat.discord.ids import NAME, last_id, moment
from gateway.chat.discord.inbound import MessageReader
from gateway.chat.discord.login_limit import LoginBudget
from gateway.chat.discord.posting import DiscordPoster
from gateway.chat.discord.rest import requesting
from gateway.model.chat import (
    MAX_FILE_BYTES,
    Check,
    Fatal,
    FileRef,
    Listener,
    Message,
    Person,
    Place,
    Post,
    Refused,
    Reply,
)
from gateway.model.runner import File

API_URL = Route.BASE
PAGE = 100
SEEN = "\N{EYES}"


class DiscordPlatform:
    name = NAME
    threads_in_dms = False
    edits_per_minute = 48.0  # one channel takes about five in five seconds
    history_per_minute = 600.0

    def __init__(
        self,
        *,
        token: str,
        state_dir: Path,
        api_url: str = "",
        gateway_url: str = "",
        commands: Sequence[slash.SlashCommand] = (),
        dm_users: Sequence[str] = (),
        socket_timeout: float = 30.0,
    ) -> None:
        """`dm_users` are the people whose DMs `channels` lists; other ids in it are skipped."""
        self._token = token
        self._api_url = api_url.rstrip("/") or API_URL
        self._commands = commands
        self._budget = LoginBudget(state_dir / "discord-logins")
        self._client = DiscordClient(self._budget, gateway_url, socket_timeout)
        self._directory = DiscordDirectory(self._client, dm_users)
        self._reader = MessageReader(self._client, self._directory)
        self._poster = DiscordPoster(self._client, self._directory)

    @property
    def ready(self) -> bool:
        return self._client.online

    async def login(self) -> None:
        Route.BASE = self._api_url  # discord.py has only this one, for the whole process
        async with requesting(30.0):
            await self._client.login(self._token)

    async def checks(self) -> list[Check]:
        async with requesting():
            return await checks.inspect(self._client, self._budget)

    async def listen(self, listener: Listener) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                events = EventRelay(self._client, self._directory, listener, tasks)

                def accept(event: str, subject: Any) -> None:
                    if event == "raw_thread_delete":
                        self._poster.thread_deleted(subject.thread_id)
                    events.accept(event, subject)

                self._client.on_event = accept
                tasks.create_task(events.deliver())
                if self._commands:
                    tasks.create_task(slash.sync(self._client, self._commands))
                await self._client.stay_connected()
        except* Fatal as group:
            raise group.exceptions[0] from None
        finally:
            self._client.on_event = None

    async def close(self) -> None:
        await self._client.close()

    async def person(self, user: str, place: Place) -> Person:
        async with requesting():
            site = await self._directory.site(place.channel)
            return await self._directory.person(int(user), site.guild)

    async def readable(self, text: str, place: Place) -> str:
        async with requesting():
            return await self._reader.readable(text, place.channel)

    async def download(self, message: Message, file: FileRef) -> File:
        too_large = Refused(f"{file.name} is above the limit of {MAX_FILE_BYTES >> 20} MiB")
        if file.size > MAX_FILE_BYTES:
            raise too_large
        async with requesting():
            try:
                data = await self._client.http.get_from_cdn(file.url)
            except (discord.NotFound, discord.Forbidden):
                data = await self._client.http.get_from_cdn(await self._fresh_url(message, file))
        if len(data) > MAX_FILE_BYTES:
            raise too_large
        # The size alone proves nothing: Discord may serve an image without its metadata.
        if len(data) != file.size and data[:99].lstrip().lower().startswith((b"<!doc", b"<html")):
            raise Refused(f"Discord sent a web page in place of {file.name}; attach it again")
        return File(file.name, data, file.media_type)

    async def channels(self) -> list[Place]:
        async with requesting():
            return await self._directory.channels()

    async def active_threads(self, channel: Place, after: int) -> list[Place]:
        async with requesting():
            return await self._directory.active_threads(channel, after)

    async def history(self, place: Place, after: int) -> AsyncIterator[Message]:
        async for raw in self._since(place, after):
            async with requesting():
                message = await self._read(raw, place)
            if message:
                yield message

    async def above(self, message: Message, after: int, limit: int) -> list[Message]:
        place, found = message.place, []
        if message.id == place.thread:
            return []
        async with requesting():
            before = discord.Object(int(message.id))
            async for raw in self._directory.channel(place).history(before=before, limit=limit):
                if moment(raw.id) <= after:
                    break
                found.append(raw)
            first = int(place.thread or 0)
            if first and moment(first) > after and all(raw.id != first for raw in found):
                with suppress(discord.NotFound):  # deleted, or the thread began without one
                    found.append(await (await self._directory.message(place, place.thread)).fetch())
            return [read for raw in reversed(found) if (read := await self._read(raw, place))]

    def split(self, reply: Reply) -> list[Post]:
        return render.split(reply)

    async def send(self, place: Place, post: Post, key: str) -> str:
        async with requesting():
            return await self._poster.send(place, post, key)

    async def find(self, place: Place, post: Post, key: str, after: int) -> str | None:
        return await self._poster.find(post, key, self._since(place, after))

    async def edit(self, place: Place, message_id: str, post: Post) -> None:
        async with requesting():
            await self._poster.edit(place, message_id, post)

    async def delete(self, place: Place, message_id: str) -> None:
        async with requesting():
            with suppress(discord.NotFound):
                await self._poster.change(place, message_id, lambda message: message.delete())

    async def react(self, message: Message) -> None:
        async with requesting():
            await self._poster.change(message.place, message.id, lambda it: it.add_reaction(SEEN))

    async def _read(self, raw: discord.Message, place: Place) -> Message | None:
        guild = (await self._directory.site(place.channel)).guild
        return await self._reader.message(raw, ChannelInfo(place, guild))

    async def _since(self, place: Place, after: int) -> AsyncIterator[discord.Message]:
        channel, cursor = self._directory.channel(place), last_id(after)
        while True:
            async with requesting():
                if (await self._directory.site(place.channel)).forum and not place.thread:
                    return
                try:
                    newer = channel.history(after=discord.Object(cursor), limit=PAGE)
                    page = [raw async for raw in newer]
                except discord.NotFound:
                    if not place.thread:
                        raise
                    return  # not opened yet
            for raw in page:
                yield raw
            if len(page) < PAGE:
                return
            cursor = page[-1].id

    async def _fresh_url(self, message: Message, file: FileRef) -> str:
        """A file's address is signed and expires. Reading its message again renews it."""
        raw = await (await self._directory.message(message.place, message.id)).fetch()
        for fresh in self._reader.files(raw):
            if fresh.id == file.id:
                return fresh.url
        raise Refused(f"{file.name} was removed from the message")
