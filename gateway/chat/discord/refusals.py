"""Why the bot may not post in a place, and where the post can go instead."""

import discord

from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.directory import DiscordDirectory
from gateway.chat.discord.rest import ErrorCode
from gateway.model.chat import Place
from gateway.model.chat_errors import Detour, NotAllowedHere

LOCKED = "the thread is locked"
_CLOSED_DM = "that person takes no DMs from the bot"
_REASONS: dict[int, str] = {
    ErrorCode.MISSING_ACCESS: "the bot has no access there",
    ErrorCode.MISSING_PERMISSION: "the bot lacks the permission to post there",
    ErrorCode.NOT_A_TEXT_CHANNEL: "that channel takes no messages",
    ErrorCode.NO_THREADS_HERE: "that channel cannot have threads",
    ErrorCode.TOO_MANY_THREADS: "the server has too many active threads",
    ErrorCode.THREAD_LOCKED: LOCKED,
    ErrorCode.THREAD_ARCHIVED: LOCKED,  # a post opens an archived thread again, unless it is locked
    ErrorCode.DM_CLOSED: _CLOSED_DM,
    ErrorCode.NO_SHARED_SERVER: _CLOSED_DM,
}


def missing_permission(permissions: discord.Permissions, *, in_thread: bool) -> str:
    """The one that a post lacks, as Discord's settings call it. Empty if there is none."""
    if not permissions.view_channel:
        return "View Channel"
    if in_thread:
        return "" if permissions.send_messages_in_threads else "Send Messages in Threads"
    return "" if permissions.send_messages else "Send Messages"


def can_open_threads(channel: object, permissions: discord.Permissions) -> bool:
    return (
        isinstance(channel, discord.TextChannel)
        and permissions.create_public_threads
        and not missing_permission(permissions, in_thread=True)
    )


class PostingRights:
    """Judges by the permissions in discord.py's cache. Without that cache it forbids nothing."""

    def __init__(self, client: DiscordClient, directory: DiscordDirectory) -> None:
        self._client = client
        self._directory = directory

    async def check(self, place: Place) -> None:
        if reason := await self._known_obstacle(place):
            raise NotAllowedHere(reason, await self._detour_from(place))

    async def explain(self, place: Place, error: discord.HTTPException) -> None:
        """If the error says that the place takes no post, raise `NotAllowedHere`."""
        if error.code in _REASONS:
            reason = await self._known_obstacle(place) or _REASONS[error.code]
            raise NotAllowedHere(reason, await self._detour_from(place)) from error

    async def _known_obstacle(self, place: Place) -> str:
        channel = self._cached_channel(place)
        if not channel:
            return ""
        permissions = channel.permissions_for(channel.guild.me)
        missing = missing_permission(permissions, in_thread=bool(place.thread))
        if place.thread and not missing:
            if thread := channel.guild.get_thread(int(place.thread)):
                return LOCKED if thread.locked and not permissions.manage_threads else ""
            if not permissions.create_public_threads and await self._is_not_open_yet(place):
                missing = "Create Public Threads"
        return f"the bot lacks the {missing} permission" if missing else ""

    async def _is_not_open_yet(self, place: Place) -> bool:
        """An archived thread is not in the cache either."""
        try:
            await self._directory.info(place.thread)
        except discord.HTTPException as error:
            return error.code == ErrorCode.UNKNOWN_CHANNEL
        return False

    async def _detour_from(self, place: Place) -> Detour:
        channel = self._cached_channel(place)
        if not channel or isinstance(channel, discord.ForumChannel):
            return Detour.DM
        permissions = channel.permissions_for(channel.guild.me)
        if not place.thread:
            return Detour.THREAD if can_open_threads(channel, permissions) else Detour.DM
        if missing_permission(permissions, in_thread=False):
            return Detour.DM
        return Detour.CHANNEL if await self._directory.is_public_thread(place) else Detour.DM

    def _cached_channel(self, place: Place) -> discord.abc.GuildChannel | None:
        channel = self._client.get_channel(int(place.channel)) if self._client.online else None
        if not isinstance(channel, discord.abc.GuildChannel):
            return None
        guild = channel.guild
        is_known = not guild.unavailable and guild.me and guild.get_role(guild.id)
        return channel if is_known else None
