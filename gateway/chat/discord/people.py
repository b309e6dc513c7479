"""Who a person is, and which roles they have."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

import discord
from cachetools import LRUCache, TTLCache

from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.directory import MAX_CACHED, DiscordDirectory
from gateway.chat.discord.guilds import AdmittedGuilds
from gateway.chat.payloads import Unreadable
from gateway.model.chat import Named, Person

FRESH_SECONDS = 55.0  # under a minute, since a person's rights hang on their roles
_ALL_GUILDS = 0
_MAX_ROLE_MEMBERS = 25  # each may cost a request


@dataclass(frozen=True)
class _Profile:
    """What we know of a person, in one server or in all of them."""

    person: Person
    # Their full memberships of the servers that were looked in, by the server's id.
    memberships: Mapping[int, discord.Member] = field(default_factory=dict)
    exists: bool = True


class DiscordPeople:
    """Looks people up, and remembers them briefly by server id and user id."""

    def __init__(
        self, client: DiscordClient, directory: DiscordDirectory, admitted: AdmittedGuilds
    ) -> None:
        self._client = client
        self._directory = directory
        self._admitted = admitted
        self._recent: TTLCache[tuple[int, int], _Profile] = TTLCache(MAX_CACHED, FRESH_SECONDS)
        # Only a privileged intent lists a role's members, so we note the roles of those we meet.
        self._roles_seen: LRUCache[tuple[int, int], frozenset[str]] = LRUCache(MAX_CACHED)
        # A new turn asks for its requester twice at once, and one request is enough.
        self._look_ups: WeakValueDictionary[tuple[int, int], asyncio.Lock] = WeakValueDictionary()

    def remember(self, user: discord.User | discord.Member) -> None:
        """An event carries its author's roles, which saves asking for them."""
        if isinstance(user, discord.Member) and user.guild:  # none if it has not arrived yet
            self._keep(user.id, user.guild.id, _to_profile([user]))

    async def person(self, user_id: int, guild_id: int) -> Person:
        """Someone as a server knows them. For a DM, `guild_id` is 0."""
        profile = await self._profile(user_id, guild_id)
        if profile.person.outsider:
            return profile.person
        admitted = await self._admitted.ids()
        guild_ids = profile.memberships.keys()
        if guild_id not in admitted:  # they may be in an admitted server as well
            guild_ids = (await self._profile(user_id, _ALL_GUILDS)).memberships.keys()
        return replace(profile.person, of_other_server=admitted.isdisjoint(guild_ids))

    async def full_member(self, user_id: int, guild_id: int) -> discord.Member | None:
        return (await self._profile(user_id, guild_id)).memberships.get(guild_id)

    async def who_is(self, entry_id: int, guild_id: int) -> Named | None:
        """A role of any of the bot's servers, or else a person."""
        if role := await self._directory.role(entry_id):
            if role.is_default():  # `@everyone` gives nobody any right
                return None
            return Named(role.name, await self._members_of(role), is_group=True)
        profile = await self._profile(entry_id, guild_id)
        return Named(profile.person.name, (profile.person.id,)) if profile.exists else None

    async def _members_of(self, role: discord.Role) -> tuple[str, ...]:
        """The people whom we have seen with it, and who still have it."""
        seen = [
            user_id
            for (guild_id, user_id), roles in list(self._roles_seen.items())
            if guild_id == role.guild.id and str(role.id) in roles
        ]
        profiles = [await self._profile(each, role.guild.id) for each in seen[:_MAX_ROLE_MEMBERS]]
        return tuple(each.person.id for each in profiles if str(role.id) in each.person.groups)

    def _keep(self, user_id: int, guild_id: int, profile: _Profile) -> None:
        self._recent[guild_id, user_id] = profile
        self._roles_seen.pop((guild_id, user_id), None)
        for member in profile.memberships.values():
            if not member.bot:
                self._roles_seen[member.guild.id, user_id] = _roles_of(member)

    async def _profile(self, user_id: int, guild_id: int) -> _Profile:
        key = (guild_id, user_id)
        async with self._look_ups.setdefault(key, asyncio.Lock()):
            if profile := self._recent.get(key):
                return profile
            memberships = await self._memberships(user_id, guild_id)
            if memberships:
                profile = _to_profile(memberships)
            else:
                profile = await self._stranger(user_id)
            self._keep(user_id, guild_id, profile)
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

    async def _stranger(self, user_id: int) -> _Profile:
        try:
            user = await self._client.fetch_user(user_id)
        except (discord.NotFound, Unreadable):
            unknown = Person(str(user_id), str(user_id), outsider=True, has_left=True)
            return _Profile(unknown, exists=False)
        return _Profile(Person(str(user_id), user.display_name, outsider=True, has_left=True))


def _to_profile(memberships: Sequence[discord.Member]) -> _Profile:
    """A guest's roles do not count, and someone who is only ever a guest is an outsider."""
    full_memberships = [member for member in memberships if not member.flags.guest]
    first = memberships[0]
    person = Person(
        id=str(first.id),
        name=first.display_name,
        groups=frozenset(role for member in full_memberships for role in _roles_of(member)),
        outsider=not full_memberships,
    )
    return _Profile(person, {member.guild.id: member for member in full_memberships})


def _roles_of(member: discord.Member) -> frozenset[str]:
    """Not `Member.roles`, which is empty until the socket has delivered the server's roles."""
    return frozenset(map(str, member._roles))
