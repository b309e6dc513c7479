"""Whom a post notifies."""

from collections.abc import Iterable
from dataclasses import dataclass

import discord
import structlog

from gateway.chat.discord.directory import DiscordDirectory
from gateway.chat.discord.ids import is_id
from gateway.model.chat import Place, Post

MAX_PINGS = 40  # in one post, besides the requester; so many fill half of it

log = structlog.get_logger()


@dataclass(frozen=True)
class Pings:
    users: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()

    @property
    def markup(self) -> str:
        mentions = [f"<@{user}>" for user in self.users] + [f"<@&{role}>" for role in self.roles]
        return " ".join(mentions)

    @property
    def allowed(self) -> discord.AllowedMentions:
        return discord.AllowedMentions(
            everyone=False,
            users=[discord.Object(user) for user in self.users],
            roles=[discord.Object(role) for role in self.roles] or False,
            replied_user=False,
        )


def ids_among(entries: Iterable[str], besides: str = "") -> tuple[str, ...]:
    """Each of Discord's ids once."""
    return tuple(entry for entry in dict.fromkeys(entries) if is_id(entry) and entry != besides)


class PingResolver:
    """Finds out whether each id is a person's or a role's, since their mentions differ."""

    def __init__(self, directory: DiscordDirectory) -> None:
        self._directory = directory
        self._reported: set[int] = set()

    async def of(self, post: Post, place: Place) -> Pings:
        users, roles = list(ids_among([post.notify])), []
        for entry in ids_among(post.also_notify, besides=post.notify)[:MAX_PINGS]:
            role = await self._directory.role(int(entry))
            if not role:
                users.append(entry)
            elif await self._may_be_mentioned(role, place):
                roles.append(entry)
                self._report_if_silent(role)
        return Pings(tuple(users), tuple(roles))

    async def _may_be_mentioned(self, role: discord.Role, place: Place) -> bool:
        """Only in the role's own server. In a private thread, a mention would add its members."""
        channel = await self._directory.info(place.channel)
        if role.guild.id != channel.guild_id or role.is_default():
            return False
        return not place.thread or await self._directory.is_public_thread(place)

    def _report_if_silent(self, role: discord.Role) -> None:
        me = role.guild.me
        if role.mentionable or not me or me.guild_permissions.mention_everyone:
            return
        if role.id not in self._reported:
            self._reported.add(role.id)
            log.warning(
                "a mention of this Discord role notifies nobody",
                role=role.name,
                fix="turn on 'Allow anyone to @mention this role' in the role's settings",
            )
