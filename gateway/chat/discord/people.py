"""Who a person is, and which roles they have."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from weakref import WeakValueDictionary

import discord
from cachetools import TTLCache

from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.directory import MAX_CACHED, DiscordDirectory
from gateway.chat.payloads import Unreadable
from gateway.model.chat import Person

_FRESH_SECONDS = 55.0  # under a minute, since a person's rights hang on their roles


class DiscordPeople:
    """Looks people up, and remembers them briefly by server id and user id."""

    def __init__(self, client: DiscordClient, directory: DiscordDirectory) -> None:
        self._client = client
        self._directory = directory
        self._recent: TTLCache[tuple[int, int], Person] = TTLCache(MAX_CACHED, _FRESH_SECONDS)
        # A new turn asks for its requester twice at once, and one request is enough.
        self._look_ups: WeakValueDictionary[tuple[int, int], asyncio.Lock] = WeakValueDictionary()

    def remember(self, user: discord.User | discord.Member) -> None:
        """An event carries its author's roles, which saves asking for them."""
        if isinstance(user, discord.Member) and user.guild:  # none if it has not arrived yet
            self._recent[user.guild.id, user.id] = _to_person([user])

    async def person(self, user_id: int, guild_id: int) -> Person:
        """Someone as a server knows them. For a DM, `guild_id` is 0."""
        key = (guild_id, user_id)
        async with self._look_ups.setdefault(key, asyncio.Lock()):
            if person := self._recent.get(key):
                return person
            memberships = await self._memberships(user_id, guild_id)
            person = _to_person(memberships) if memberships else await self._stranger(user_id)
            self._recent[key] = person
            return person

    async def _memberships(self, user_id: int, guild_id: int) -> list[discord.Member]:
        """In a DM, someone has their roles from every server that they share with the bot."""
        guilds: Sequence[discord.Guild]
        if guild_id:
            guilds = [await self._directory.guild(guild_id)]
        else:
            guilds = await self._directory.guilds()
        memberships = []
        for guild in guilds:
            with suppress(discord.NotFound, Unreadable):
                memberships.append(await guild.fetch_member(user_id))
        return memberships

    async def _stranger(self, user_id: int) -> Person:
        try:
            user = await self._client.fetch_user(user_id)
        except (discord.NotFound, Unreadable):
            return Person(str(user_id), str(user_id), outsider=True)
        return Person(str(user_id), user.display_name, outsider=True)


def _to_person(memberships: Sequence[discord.Member]) -> Person:
    """A guest's roles do not count, and someone who is only ever a guest is an outsider."""
    full_memberships = [member for member in memberships if not member.flags.guest]
    roles: set[str] = set()
    for member in full_memberships:
        # Not `Member.roles`, which is empty until the socket has delivered the server's roles.
        roles.update(str(role_id) for role_id in member._roles)
    first = memberships[0]
    return Person(
        id=str(first.id),
        name=first.display_name,
        groups=frozenset(roles),
        outsider=not full_memberships,
    )
