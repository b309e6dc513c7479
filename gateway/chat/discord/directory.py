"""Where a channel is and who a person is: from the socket's cache if it knows, else by asking."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

import discord

from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.ids import NAME, moment
from gateway.model.chat import Person, Place

PERSON_SECONDS = 55.0
MAX_CACHED = 2000
MAX_LISTED_DMS = 50  # Discord distrusts a bot that opens many at once
WITH_THREADS = (discord.TextChannel, discord.ForumChannel)
WITH_MESSAGES = (*WITH_THREADS, discord.VoiceChannel, discord.StageChannel)

K = TypeVar("K")
V = TypeVar("V")


def keep(cache: dict[K, V], key: K, value: V) -> V:
    """Store a value, and drop the oldest when there are too many."""
    cache.pop(key, None)
    cache[key] = value
    if len(cache) > MAX_CACHED:
        del cache[next(iter(cache))]
    return value


@dataclass(frozen=True)
class ChannelInfo:
    """What never changes about a channel or a thread."""

    place: Place
    guild: int  # 0 in a DM
    forum: bool = False  # holds only threads, and each thread holds its own first message


class DiscordDirectory:
    def __init__(self, client: DiscordClient, dm_users: Sequence[str]) -> None:
        self._client = client
        self._unopened = [int(user) for user in dm_users if user.isdecimal()][:MAX_LISTED_DMS]
        self._dms: list[Place] = []
        self._sites: dict[int, ChannelInfo] = {}
        self._people: dict[tuple[int, int], tuple[float, Person]] = {}

    async def site(self, channel_id: int | str, known: object = None) -> ChannelInfo:
        """`known` is the channel as an event described it."""
        number = int(channel_id)
        if site := self._sites.get(number):
            return site
        channel = known
        if channel is None or isinstance(channel, discord.PartialMessageable):
            channel = self._client.get_channel(number) or await self._client.fetch_channel(number)
        if isinstance(channel, discord.Thread):
            site = ChannelInfo(Place(NAME, str(channel.parent_id), str(number)), channel.guild.id)
        elif isinstance(channel, discord.abc.GuildChannel):
            forum = isinstance(channel, discord.ForumChannel)
            site = ChannelInfo(Place(NAME, str(number)), channel.guild.id, forum)
        else:
            site = ChannelInfo(Place(NAME, str(number)), 0)
        return keep(self._sites, number, site)

    def channel(self, place: Place) -> discord.PartialMessageable:
        return self._client.get_partial_messageable(int(place.thread or place.channel))

    async def message(self, place: Place, message_id: str) -> discord.PartialMessage:
        """Outside forums, a thread's first message lives in the parent channel."""
        if message_id == place.thread and not (await self.site(place.channel)).forum:
            place = place.parent
        return self.channel(place).get_partial_message(int(message_id))

    async def channels(self) -> list[Place]:
        found: list[discord.abc.GuildChannel] = []
        if await self._client.cache_is_live():
            for guild in self._client.guilds:
                found += [c for c in guild.channels if c.permissions_for(guild.me).view_channel]
        else:
            for guild in await self._guilds():
                found += await guild.fetch_channels()
        for user in list(self._unopened):
            # No call lists a bot's DMs, but opening one returns the channel that exists.
            try:
                dm = await self._client.create_dm(discord.Object(user))
                self._dms.append((await self.site(dm.id, dm)).place)
            except discord.HTTPException as error:
                if error.status not in (400, 403, 404):  # a role's id, or someone who has left
                    raise
            with suppress(ValueError):
                self._unopened.remove(user)
        places = [(await self.site(c.id, c)).place for c in found if isinstance(c, WITH_MESSAGES)]
        return list(dict.fromkeys(places + self._dms))

    async def active_threads(self, place: Place, after: int) -> list[Place]:
        if not (await self.site(place.channel)).guild:
            return []
        live = await self._client.cache_is_live()
        cached = self._client.get_channel(int(place.channel)) if live else None
        channel = cached or await self._client.fetch_channel(int(place.channel))
        if not isinstance(channel, WITH_THREADS):
            return []
        threads = list(channel.threads if cached else await channel.guild.active_threads())
        since = datetime.fromtimestamp(after / 1e6, UTC)
        with suppress(discord.Forbidden):
            async for thread in channel.archived_threads(limit=None):  # latest archived first
                if thread.archive_timestamp < since:
                    break
                threads.append(thread)
            if isinstance(channel, discord.TextChannel):
                threads += [t async for t in channel.archived_threads(private=True, joined=True)]
        latest = {t.id: t.last_message_id or 0 for t in threads if t.parent_id == channel.id}
        return [
            Place(NAME, place.channel, str(thread_id))
            for thread_id in sorted(latest, key=latest.__getitem__, reverse=True)
            if latest[thread_id] and moment(latest[thread_id]) > after
        ]

    def saw(self, user: discord.User | discord.Member) -> None:
        """An event carries its author's roles, which saves asking for them."""
        if isinstance(user, discord.Member):
            self._remember(user.guild.id, _person([user]))

    async def person(self, user: int, guild_id: int) -> Person:
        """In a DM, someone has their roles from every server that they share with the bot."""
        expires, person = self._people.get((guild_id, user), (0.0, None))
        if person and time.monotonic() < expires:
            return person
        members = []
        for guild in [await self.guild(guild_id)] if guild_id else await self._guilds():
            with suppress(discord.NotFound):
                members.append(await guild.fetch_member(user))
        if members:
            return self._remember(guild_id, _person(members))
        try:
            name = (await self._client.fetch_user(user)).display_name
        except discord.NotFound:
            name = str(user)
        return self._remember(guild_id, Person(str(user), name, outsider=True))

    async def guild(self, guild_id: int) -> discord.Guild:
        """With its roles."""
        guild = self._client.get_guild(guild_id)
        if guild and not guild.unavailable:
            return guild
        return await self._client.fetch_guild(guild_id, with_counts=False)

    async def channel_name(self, channel_id: int) -> str:
        channel = self._client.get_channel(channel_id)
        return str(channel or await self._client.fetch_channel(channel_id))

    async def _guilds(self) -> Sequence[discord.Guild]:
        if await self._client.cache_is_live():
            return self._client.guilds
        return [guild async for guild in self._client.fetch_guilds(limit=None, with_counts=False)]

    def _remember(self, guild_id: int, person: Person) -> Person:
        keep(self._people, (guild_id, int(person.id)), (time.monotonic() + PERSON_SECONDS, person))
        return person


def _person(members: Sequence[discord.Member]) -> Person:
    full = [member for member in members if not member.flags.guest]
    # Not `Member.roles`, which is empty until the socket has delivered the server's roles.
    roles = frozenset(str(role) for member in full for role in member._roles)
    return Person(str(members[0].id), members[0].display_name, roles, outsider=not full)
