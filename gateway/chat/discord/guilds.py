"""The servers whose members count as `*` in a list of people.

Not every server of the bot's does, since anyone can add a public bot to a server of their own.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

import discord
import structlog

from gateway.chat.discord.directory import DiscordDirectory
from gateway.chat.discord.rest import requesting
from gateway.model.chat_errors import ChatError

log = structlog.get_logger()

# Is given the ids of the bot's servers. Stores the first such list, and always returns that one.
FirstSeen = Callable[[Sequence[str]], Awaitable[Sequence[str]]]


class AdmittedGuilds:
    """The servers in DISCORD_GUILDS, or else those that the bot was in when it first saw any."""

    def __init__(
        self, directory: DiscordDirectory, named: Sequence[str], first_seen: FirstSeen | None
    ) -> None:
        """Without `first_seen`, they are remembered only as long as this process lives."""
        self._directory = directory
        self._named = frozenset(map(int, named))
        self._store_first_seen = first_seen
        self._first_seen: frozenset[int] = frozenset()
        self._may_have_changed = asyncio.Event()
        self._reported: set[int] = set()

    async def ids(self) -> frozenset[int]:
        return self._named or await self._ids_first_seen()

    async def others(self) -> list[discord.Guild]:
        """The bot's servers that are left out."""
        admitted = await self.ids()
        return [guild for guild in await self._directory.guilds() if guild.id not in admitted]

    async def setting_to_admit(self, guild_id: int) -> str:
        return "DISCORD_GUILDS=" + ",".join(map(str, [*sorted(await self.ids()), guild_id]))

    def on_event(self, event: str, _subject: object) -> None:
        # In a connection's first seconds, discord.py reports a join as `guild_available`.
        if event in ("connect", "guild_join", "guild_available"):
            self._may_have_changed.set()

    async def watch_forever(self) -> None:
        """Notes the first servers as soon as there are any, and reports each that is left out."""
        while True:
            await self._may_have_changed.wait()
            self._may_have_changed.clear()
            try:
                async with requesting():
                    await self._ids_first_seen()
                    await self._report_others()
            except ChatError as error:  # the socket has closed, and the next one brings an event
                log.info("cannot list the Discord servers", error=str(error))

    async def _ids_first_seen(self) -> frozenset[int]:
        if not self._first_seen:
            ids: Sequence[str] = [str(guild.id) for guild in await self._directory.guilds()]
            if self._store_first_seen:
                ids = await self._store_first_seen(ids)
            self._first_seen = frozenset(map(int, ids))
        return self._first_seen

    async def _report_others(self) -> None:
        for guild in await self.others():
            if guild.id in self._reported:
                continue
            self._reported.add(guild.id)
            log.warning(
                "the bot is in a Discord server whose members `*` does not mean",
                server=guild.name,
                to_admit_it=f"set {await self.setting_to_admit(guild.id)} and restart",
            )
