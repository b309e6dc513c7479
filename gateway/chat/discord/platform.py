"""Discord as a `ChatPlatform`."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from discord.http import Route

from gateway.chat.discord import links, render
from gateway.chat.discord.checks import check_application
from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.commands import SlashCommands
from gateway.chat.discord.directory import DiscordDirectory
from gateway.chat.discord.events import EventQueue
from gateway.chat.discord.files import DiscordFiles
from gateway.chat.discord.guilds import AdmittedGuilds, FirstSeen
from gateway.chat.discord.history import DiscordHistory
from gateway.chat.discord.ids import NAME, is_id
from gateway.chat.discord.inbound import MessageReader
from gateway.chat.discord.login_limit import LoginBudget
from gateway.chat.discord.mentions import MentionDecoder
from gateway.chat.discord.people import DiscordPeople
from gateway.chat.discord.posting import DiscordPoster
from gateway.chat.discord.private_answers import PrivateAnswers
from gateway.chat.discord.refusals import PostingRights
from gateway.chat.discord.rest import requesting
from gateway.chat.discord.slash import register_commands
from gateway.chat.discord.views import DiscordViews
from gateway.model.chat import FileRef, Message, Named, Person, Place, PlaceView, Post, Reply
from gateway.model.chat_errors import Fatal
from gateway.model.checks import Check, TrialReport
from gateway.model.excerpt import Excerpt
from gateway.model.menu import MenuCommand
from gateway.model.platform import Listener
from gateway.model.runner import File

_DEFAULT_API_URL = Route.BASE
_LOGIN_SECONDS = 30.0


class DiscordPlatform:
    name = NAME
    threads_in_dms = False
    keeps_history = True
    shows_status = True
    limits_length = True
    trusts_everyone = False
    edits_per_minute = 48.0  # one channel takes about five in five seconds
    history_per_minute = 600.0
    working_sign_seconds = 10.0

    def __init__(
        self,
        *,
        token: str,
        state_dir: Path,
        api_url: str = "",
        gateway_url: str = "",
        commands: Sequence[MenuCommand] = (),
        dm_users: Sequence[str] = (),
        guilds: Sequence[str] = (),
        first_seen: FirstSeen | None = None,
        socket_timeout: float = 30.0,
    ) -> None:
        """`dm_users` are the people whose DMs `channels` lists; other ids in it are skipped.

        `guilds` are the servers whose members `*` means. Without any, `first_seen` gives them.
        """
        self._token = token
        self._api_url = api_url.rstrip("/") or _DEFAULT_API_URL
        self._commands = commands
        self._budget = LoginBudget(state_dir / "discord-logins")
        self._client = DiscordClient(self._budget, gateway_url, socket_timeout)
        self._directory = DiscordDirectory(self._client, dm_users)
        self._admitted = AdmittedGuilds(self._directory, guilds, first_seen)
        self._people = DiscordPeople(self._client, self._directory, self._admitted)
        self._mentions = MentionDecoder(self._directory, self._people)
        self._reader = MessageReader(self._client, self._directory)
        self._history = DiscordHistory(self._client, self._directory, self._reader)
        self._files = DiscordFiles(self._directory, self._reader)
        self._private_answers = PrivateAnswers()
        self._views = DiscordViews(self._client, self._directory, self._people)
        self._rights = PostingRights(self._client, self._directory)
        self._poster = DiscordPoster(self._client, self._directory, self._rights, self._mentions)

    @property
    def ready(self) -> bool:
        return self._client.online

    async def login(self) -> None:
        Route.BASE = self._api_url  # discord.py has one address for the whole process
        async with requesting(_LOGIN_SECONDS):
            await self._client.login(self._token)

    async def checks(self) -> list[Check]:
        async with requesting():
            return await check_application(self._client, self._budget, self._admitted)

    async def try_channel(self, channel: str) -> TrialReport:
        from gateway.chat.discord.trial import run_trial  # the daemon has no use for it

        return await run_trial(self, channel, self._directory, self._client)

    async def listen(self, listener: Listener) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                commands = SlashCommands(self._commands, self._private_answers)
                events = EventQueue(
                    self._directory, self._people, self._reader, commands, listener, tasks
                )
                tasks.create_task(events.deliver_forever())
                tasks.create_task(self._admitted.watch_forever())
                if self._commands:
                    tasks.create_task(
                        register_commands(self._client, self._commands, self._admitted)
                    )
                with (
                    self._client.subscribed(self._poster.on_event),
                    self._client.subscribed(self._admitted.on_event),
                    self._client.subscribed(self._private_answers.on_event),
                    self._client.subscribed(events.on_event),
                ):
                    await self._client.stay_connected()
        except* Fatal as failures:
            raise failures.exceptions[0] from None

    async def close(self) -> None:
        await self._client.close()

    async def person(self, user: str, place: Place) -> Person:
        async with requesting():
            channel = await self._directory.info(place.channel)
            return await self._people.person(int(user), channel.guild_id)

    async def who_is(self, entry: str, place: Place) -> Named | None:
        if not is_id(entry):
            return None
        async with requesting():
            channel = await self._directory.info(place.channel)
            return await self._people.who_is(int(entry), channel.guild_id)

    async def view_of(self, place: Place, user: str) -> PlaceView:
        async with requesting():
            return await self._views.view_of(place, int(user))

    async def has_guests(self, place: Place) -> bool:
        return False

    def could_have_channel(self, channel_id: str) -> bool:
        return channel_id.isdigit()

    async def dm_with(self, user: str) -> Place:
        async with requesting():
            return await self._directory.dm_with(int(user))

    async def check_posting(self, place: Place) -> None:
        async with requesting():
            await self._rights.check(place)

    async def show_working(self, place: Place, is_working: bool) -> None:
        if is_working:  # nothing clears it but time, or the bot's next post
            async with requesting():
                await self._poster.show_typing(place)

    async def readable(self, text: str, place: Place) -> str:
        async with requesting():
            return await self._mentions.readable(text, place.channel)

    async def download(self, message: Message, file: FileRef, path: Path) -> File:
        async with requesting():
            return await self._files.download(message, file, path)

    async def channels(self) -> list[Place]:
        async with requesting():
            return await self._directory.channels()

    async def active_threads(self, channel: Place, after: int) -> list[Place]:
        async with requesting():
            return await self._history.active_threads(channel, after)

    def history(self, place: Place, after: int) -> AsyncIterator[Message]:
        return self._history.since(place, after)

    async def above(self, message: Message, after: int, limit: int) -> list[Message]:
        async with requesting():
            return await self._history.above(message, after, limit)

    async def thread_at(self, reference: str, here: Place) -> Place | None:
        async with requesting():
            return await links.thread_at(self._directory, reference, here)

    async def excerpt(self, place: Place, after: int, before: int, limit: int) -> Excerpt:
        async with requesting():
            return await self._history.excerpt(place, after, before, limit)

    def split(self, reply: Reply) -> list[Post]:
        return render.split(reply)

    async def send(self, place: Place, post: Post, key: str) -> str:
        async with requesting():
            if await self._needs_interaction(place, post):
                return await self._private_answers.send(post, key)
            return await self._poster.send(place, post, key)

    async def find(self, place: Place, post: Post, key: str, after: int) -> str | None:
        async with requesting():
            if await self._needs_interaction(place, post):
                return await self._private_answers.find(post, key)
        return await self._poster.find(post, key, self._history.raw_since(place, after))

    async def edit(self, place: Place, message_id: str, post: Post) -> None:
        async with requesting():
            await self._poster.edit(place, message_id, post)

    async def delete(self, place: Place, message_id: str) -> None:
        async with requesting():
            await self._poster.delete(place, message_id)

    async def react(self, message: Message) -> None:
        if not message.is_private:
            async with requesting():
                await self._poster.react(message.place, message.id)

    async def link_to(self, place: Place, message_id: str) -> str:
        if not place.thread and not message_id:
            return ""
        async with requesting():
            channel = await self._directory.info(place.channel)
        server = channel.guild_id or "@me"
        path = place.thread or f"{place.channel}/{message_id}"
        return f"https://discord.com/channels/{server}/{path}"

    async def _needs_interaction(self, place: Place, post: Post) -> bool:
        """A private answer that has taken the detour to a DM is an ordinary post there."""
        return bool(post.private_to and (await self._directory.info(place.channel)).guild_id)
