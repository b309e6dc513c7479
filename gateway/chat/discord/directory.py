"""Channels and servers: from discord.py's cache if it knows them, and otherwise by asking."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

import discord
from cachetools import FIFOCache

from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.ids import NAME, id_of, is_id
from gateway.chat.payloads import Unreadable
from gateway.model.chat import Place

MAX_CACHED = 2000
CHANNELS_WITH_THREADS = (discord.TextChannel, discord.ForumChannel)

_CHANNELS_WITH_MESSAGES = (*CHANNELS_WITH_THREADS, discord.VoiceChannel, discord.StageChannel)
_MAX_LISTED_DMS = 50  # Discord distrusts a bot that opens many at once
# What Discord says to a DM with a role's id, or with someone who has left.
_NO_SUCH_DM = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


@dataclass(frozen=True)
class ChannelInfo:
    """What never changes about a channel or a thread."""

    place: Place
    guild_id: int  # 0 in a DM
    is_forum: bool = False  # holds only threads, and each thread holds its own first message
    is_private_thread: bool = False


class DiscordDirectory:
    """Finds and lists the bot's channels, and the servers that they are in."""

    def __init__(self, client: DiscordClient, dm_users: Sequence[str]) -> None:
        self._client = client
        user_ids = [int(user) for user in dm_users if is_id(user)]
        self._dm_users_to_try = user_ids[:_MAX_LISTED_DMS]
        self._dms: list[Place] = []
        self._infos: FIFOCache[int, ChannelInfo] = FIFOCache(MAX_CACHED)

    async def info(self, channel_id: int | str, known: object = None) -> ChannelInfo:
        """`known` is the channel's object if one is at hand, which may save a request."""
        channel_id = int(channel_id)
        if cached := self._infos.get(channel_id):
            return cached
        # The cache comes first, since an event that lacks its server's id looks like a DM's.
        channel = self._client.get_channel(channel_id) or known
        if channel is None or isinstance(channel, discord.PartialMessageable):
            channel = await self._client.fetch_channel(channel_id)
        info = _describe(channel_id, channel)
        self._infos[channel_id] = info
        return info

    async def channel_name(self, channel_id: int) -> str:
        channel = self._client.get_channel(channel_id)
        return str(channel or await self._client.fetch_channel(channel_id))

    async def guild_channel(self, guild_id: int, channel_id: int) -> discord.abc.GuildChannel:
        """With its overwrites and its server's roles, as they are now."""
        if await self._client.cache_is_live():
            guild = await self.guild(guild_id)
        else:
            guild = await self._client.fetch_guild(guild_id, with_counts=False)
        channel = guild.get_channel(channel_id) or await guild.fetch_channel(channel_id)
        if isinstance(channel, discord.Thread):
            raise Unreadable("Discord calls that channel a thread")
        return channel

    async def is_public_thread(self, place: Place) -> bool:
        """Whether it is known to have the same readers as its channel, or will once it is open."""
        with suppress(discord.NotFound, discord.Forbidden, Unreadable):
            return not (await self.info(place.thread)).is_private_thread
        # Only a public thread begins with a message in its channel.
        with suppress(discord.NotFound, discord.Forbidden, Unreadable):
            await self.partial_channel(place.parent).fetch_message(int(place.thread))
            return True
        return False

    async def role(self, role_id: int) -> discord.Role | None:
        """From whichever of the bot's servers has it."""
        for listed in await self.guilds():
            guild = await self.guild(listed.id)
            if role := guild.get_role(role_id):
                return role
        return None

    async def dm_with(self, user_id: int) -> Place:
        dm = await self._client.create_dm(discord.Object(user_id))
        return (await self.info(dm.id, dm)).place

    def partial_channel(self, place: Place) -> discord.PartialMessageable:
        """A handle for making requests about a place."""
        return self._client.get_partial_messageable(int(id_of(place)))

    async def partial_message(self, place: Place, message_id: str) -> discord.PartialMessage:
        """A handle for making requests about a message."""
        if message_id == place.thread:
            # Outside forums, a thread's first message lives in the parent channel.
            parent = await self.info(place.channel)
            if not parent.is_forum:
                place = place.parent
        return self.partial_channel(place).get_partial_message(int(message_id))

    async def guild(self, guild_id: int) -> discord.Guild:
        """A server, with its roles."""
        guild = self._client.get_guild(guild_id)
        if guild and not guild.unavailable:
            return guild
        return await self._client.fetch_guild(guild_id, with_counts=False)

    async def guilds(self) -> Sequence[discord.Guild]:
        if await self._client.cache_is_live():
            return self._client.guilds
        return [guild async for guild in self._client.fetch_guilds(limit=None, with_counts=False)]

    async def channels(self) -> list[Place]:
        """The servers' channels that can hold messages, and the DMs with the named people."""
        guild_channels = await self._guild_channels()
        await self._open_dms()
        places = []
        for channel in guild_channels:
            if isinstance(channel, _CHANNELS_WITH_MESSAGES):
                info = await self.info(channel.id, channel)
                places.append(info.place)
        return list(dict.fromkeys(places + self._dms))

    async def _guild_channels(self) -> list[discord.abc.GuildChannel]:
        """Those that the bot can see. Without the cache, that is not known, so it is all."""
        found: list[discord.abc.GuildChannel] = []
        if await self._client.cache_is_live():
            for guild in self._client.guilds:
                found += [
                    channel
                    for channel in guild.channels
                    if not guild.me or channel.permissions_for(guild.me).view_channel
                ]
        else:
            for guild in await self.guilds():
                found += await guild.fetch_channels()
        return found

    async def _open_dms(self) -> None:
        """No request lists a bot's DMs, but opening one returns the channel that exists."""
        for user_id in list(self._dm_users_to_try):
            try:
                self._dms.append(await self.dm_with(user_id))
            except discord.HTTPException as error:
                if error.status not in _NO_SUCH_DM:
                    raise
            with suppress(ValueError):  # another listing may have got there first
                self._dm_users_to_try.remove(user_id)


def _describe(channel_id: int, channel: object) -> ChannelInfo:
    if isinstance(channel, discord.Thread):
        place = Place(NAME, str(channel.parent_id), str(channel_id))
        return ChannelInfo(place, channel.guild.id, is_private_thread=channel.is_private())
    place = Place(NAME, str(channel_id))
    if isinstance(channel, discord.abc.GuildChannel):
        is_forum = isinstance(channel, discord.ForumChannel)
        return ChannelInfo(place, channel.guild.id, is_forum)
    return ChannelInfo(place, guild_id=0)
