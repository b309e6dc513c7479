"""Who a person is, and which roles they have."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

import discord
from cachetools import TTLCache

from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.directory import MAX_CACHED, DiscordDirectory
from gateway.chat.discord.guilds import AdmittedGuilds
from gateway.chat.payloads import Unreadable
from gateway.model.chat import Person

_FRESH_SECONDS = 55.0  # under a minute, since a person's rights hang on their roles
_ALL_GUILDS = 0


@dataclass(frozen=True)
class _Profile:
    person: Person
    guild_ids: frozenset[int] = frozenset()  # of those looked in, where they are a full member


class DiscordPeople:
    """Looks people up, and remembers them briefly by server id and user id."""

    def __init__(
        self, client: DiscordClient, directory: DiscordDirectory, admitted: AdmittedGuilds
    ) -> None:
        self._client = client
        self._directory = directory
        self._admitted = admitted
        self._recent: TTLCache[tuple[int, int], _Profile] = TTLCache(MAX_CACHED, _FRESH_SECONDS)
        # A new turn asks for its requester twice at once, and one request is enough.
        self._look_ups: WeakValueDictionary[tuple[int, int], asyncio.Lock] = WeakValueDictionary()

    def remember(self, user: discord.User | discord.Member) -> None:
        """An event carries its author's roles, which saves asking for them."""
        if isinstance(user, discord.Member) and user.guild:  # none if it has not arrived yet
            self._recent[user.guild.id, user.id] = _to_profile([user])

    async def person(self, user_id: int, guild_id: int) -> Person:
        """Someone as a server knows them. For a DM, `guild_id` is 0."""
        profile = await self._profile(user_id, guild_id)
        if profile.person.outsider:
            return profile.person
        admitted = await self._admitted.ids()
        guild_ids = profile.guild_ids
        if guild_id not in admitted:  # they may be in an admitted server as well
            guild_ids = (await self._profile(user_id, _ALL_GUILDS)).guild_ids
        return replace(profile.person, of_other_server=admitted.isdisjoint(guild_ids))

    async def _profile(self, user_id: int, guild_id: int) -> _Profile:
        key = (guild_id, user_id)
        async with self._look_ups.setdefault(key, asyncio.Lock()):
            if profile := self._recent.get(key):
                return profile
            memberships = await self._memberships(user_id, guild_id)
            if memberships:
                profile = _to_profile(memberships)
            else:
                profile = _Profile(await self._stranger(user_id))
            self._recent[key] = profile
            return profile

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


def _to_profile(memberships: Sequence[discord.Member]) -> _Profile:
    """A guest's roles do not count, and someone who is only ever a guest is an outsider."""
    full_memberships = [member for member in memberships if not member.flags.guest]
    roles: set[str] = set()
    for member in full_memberships:
        # Not `Member.roles`, which is empty until the socket has delivered the server's roles.
        roles.update(str(role_id) for role_id in member._roles)
    first = memberships[0]
    person = Person(
        id=str(first.id),
        name=first.display_name,
        groups=frozenset(roles),
        outsider=not full_memberships,
    )
    return _Profile(person, frozenset(member.guild.id for member in full_memberships))
