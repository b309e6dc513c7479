"""Who can read a place."""

import discord
from cachetools import TTLCache

from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.directory import MAX_CACHED, DiscordDirectory
from gateway.chat.discord.people import FRESH_SECONDS, DiscordPeople
from gateway.chat.payloads import Unreadable
from gateway.model.chat import Place, PlaceView

_UNKNOWN = PlaceView(name="a private channel", is_open_to_them=False, is_public=False)
_WITHHELD = (discord.Forbidden, discord.NotFound, Unreadable)


class DiscordViews:
    """Works out who reads a channel from its roles and overwrites.

    Only DMs and private threads need a request.
    """

    def __init__(
        self, client: DiscordClient, directory: DiscordDirectory, people: DiscordPeople
    ) -> None:
        self._client = client
        self._directory = directory
        self._people = people
        self._recipients: TTLCache[int, set[int]] = TTLCache(MAX_CACHED, FRESH_SECONDS)
        self._joined: TTLCache[tuple[str, int], bool] = TTLCache(MAX_CACHED, FRESH_SECONDS)

    async def view_of(self, place: Place, user_id: int) -> PlaceView:
        try:
            info = await self._directory.info(place.channel)
            if not info.guild_id:
                is_theirs = user_id in await self._recipients_of(int(place.channel))
                return PlaceView(
                    name="a DM", is_open_to_them=is_theirs, is_public=False, is_dm=True
                )
            return await self._view_in_guild(place, info.guild_id, user_id)
        except _WITHHELD:
            return _UNKNOWN

    async def _view_in_guild(self, place: Place, guild_id: int, user_id: int) -> PlaceView:
        channel = await self._directory.guild_channel(guild_id, int(place.channel))
        member = await self._people.full_member(user_id, guild_id)
        permissions = channel.permissions_for(member) if member else discord.Permissions.none()
        is_open = permissions >= _needed_to_read(channel)
        is_public = _everyone_reads(channel)
        name = f"#{channel.name}" if is_open or is_public else _UNKNOWN.name

        is_private_thread = bool(place.thread) and not await self._directory.is_public_thread(place)
        if is_private_thread:
            is_open = is_open and (
                permissions.manage_threads or await self._has_joined(place.thread, user_id)
            )
            is_public = False
            name = f"a private thread in {name}"
        return PlaceView(
            name=name,
            is_open_to_them=is_open,
            is_public=is_public,
            space=str(guild_id),
            is_private_thread=is_private_thread,
            hides_history=_hides_history(channel),
        )

    async def _recipients_of(self, dm_id: int) -> set[int]:
        recipients = self._recipients.get(dm_id)
        if recipients is None:
            dm = await self._client.fetch_channel(dm_id)  # a message's event does not name them
            users = dm.recipients if isinstance(dm, discord.DMChannel) else []
            recipients = self._recipients[dm_id] = {user.id for user in users}
        return recipients

    async def _has_joined(self, thread: str, user_id: int) -> bool:
        has_joined = self._joined.get((thread, user_id))
        if has_joined is None:
            try:
                await self._client.http.get_thread_member(thread, user_id)
                has_joined = True
            except _WITHHELD:
                has_joined = False
            self._joined[thread, user_id] = has_joined
        return has_joined


def _needed_to_read(channel: discord.abc.GuildChannel) -> discord.Permissions:
    """The chat of a voice channel is closed to whoever may not join the call."""
    is_voice = isinstance(channel, discord.VoiceChannel | discord.StageChannel)
    return discord.Permissions(view_channel=True, read_message_history=True, connect=is_voice)


def _everyone_reads(channel: discord.abc.GuildChannel) -> bool:
    """`@everyone` may, and no role or person is shut out."""
    everyone, needed = channel.guild.get_role(channel.guild.id), _needed_to_read(channel)
    if not everyone or not channel.permissions_for(everyone) >= needed:
        return False
    denials = [overwrite.pair()[1] for overwrite in channel.overwrites.values()]
    return not any(denied.value & needed.value for denied in denials)


def _hides_history(channel: discord.abc.GuildChannel) -> bool:
    """Whether someone might see the channel but not its history.

    We cannot list its members, so it is enough that its settings allow for such a reader.
    """
    guild = channel.guild
    overwrites = {target.id: overwrite for target, overwrite in channel.overwrites.items()}
    for_everyone = overwrites.pop(guild.id, discord.PermissionOverwrite())
    if any(overwrite.read_message_history is False for overwrite in overwrites.values()):
        return True

    everyone = guild.get_role(guild.id)
    is_granted_by_server = everyone is not None and everyone.permissions.read_message_history
    if is_granted_by_server and for_everyone.read_message_history is not False:
        return False

    # Whoever is let in must then be given the history as well.
    of_roles = map(channel.permissions_for, guild.roles)
    of_people = [each for target, each in overwrites.items() if not guild.get_role(target)]
    grants: list[discord.Permissions | discord.PermissionOverwrite] = [*of_roles, *of_people]
    return any(each.view_channel and not each.read_message_history for each in grants)
