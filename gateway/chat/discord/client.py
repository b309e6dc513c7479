"""The discord.py client, and the loop that keeps its socket open."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import aiohttp
import discord
import structlog
import yarl
from discord.gateway import DiscordWebSocket, ReconnectWebSocket

from gateway.chat.discord.login_limit import INTERVAL, LoginBudget
from gateway.chat.discord.rest import BAD_TOKEN, HttpHooks
from gateway.model.chat import Fatal

log = structlog.get_logger()

INTENT_FIX = (
    "Turn on Message Content Intent on the Bot page at https://discord.com/developers/applications."
)
FATAL_CLOSES = {
    4004: BAD_TOKEN,
    4011: "The bot is in too many Discord servers for one connection. Use a bot of its own.",
    4014: f"Discord does not let the bot read messages. {INTENT_FIX}",
}
MAX_BACKOFF = 60.0
LOGIN_SPACING = 5.0  # Discord takes one login in five seconds


class DiscordClient(discord.Client):
    def __init__(self, budget: LoginBudget, gateway_url: str, socket_timeout: float) -> None:
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        super().__init__(
            intents=discord.Intents(guilds=True, messages=True, message_content=True),
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
            heartbeat_timeout=socket_timeout,
            max_ratelimit_timeout=30.0,
            http_trace=HttpHooks().hooks,
        )
        self.online = False
        self.on_event: Callable[[str, Any], None] | None = None
        self._budget = budget
        self._gateway = yarl.URL(gateway_url) if gateway_url else None
        self._socket_timeout = socket_timeout
        self._failures = 0
        self._guilds_loaded = asyncio.Event()
        self._starting = False

    @property
    def own_id(self) -> int:
        return self.user.id if self.user else 0

    async def cache_is_live(self) -> bool:
        """Whether discord.py's picture of the servers is current. Waits for one that is loading."""
        if self.online and not self._guilds_loaded.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._guilds_loaded.wait(), 5.0)
        return self.online and self._guilds_loaded.is_set()

    def dispatch(self, event: str, /, *args: Any, **kwargs: Any) -> None:
        """Hand events on in order. The base class would give each a task of its own."""
        if event == "connect":  # a new session; `ready` comes two seconds later
            self._guilds_loaded.clear()
            self._starting = True
        elif event == "ready":
            self._guilds_loaded.set()
            self._starting = False
        elif event == "guild_available" and not self._starting:  # back from an outage
            event = "connect"
        if event in ("connect", "resumed"):
            self.online, self._failures = True, 0
        if self.on_event:
            self.on_event(event, args[0] if args else None)

    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        with suppress(OSError):  # `_afford_login` has reported it, and waited instead
            self._budget.spend(1)

    async def stay_connected(self) -> None:
        """In place of `connect`, which crashes if its first attempt fails and never backs off."""
        resumable: DiscordWebSocket | None = None
        while True:
            socket = None
            try:
                socket = await self._open(resumable)
                await self._read(socket)
            except ReconnectWebSocket as request:
                log.info("Discord socket closed or went silent; reconnecting")
                if not (request.resume or resumable or self.online):
                    await asyncio.sleep(LOGIN_SPACING)  # turned away; a quick retry would be too
                resumable = socket if request.resume and socket and socket.session_id else None
            except discord.ConnectionClosed as closed:
                if closed.code in FATAL_CLOSES:
                    raise Fatal(FATAL_CLOSES[closed.code]) from None
                log.warning("Discord closed the socket; reconnecting", code=closed.code)
                resumable = None
            except (aiohttp.ClientError, OSError) as error:
                log.warning("cannot reach Discord; retrying", error=repr(error))
                resumable = None
            except Exception:
                # discord.py could not parse an event. A new session catches up on it.
                log.exception("unreadable event from Discord; reconnecting")
                resumable = None
            finally:
                self.online = False
                if socket:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(socket.close(4000 if resumable else 1000), 1.0)
            await asyncio.sleep(min(MAX_BACKOFF, 0.1 * 2 ** min(self._failures, 10)))
            self._failures += 1

    async def _open(self, previous: DiscordWebSocket | None) -> DiscordWebSocket:
        if previous is None:
            await self._afford_login()
        async with asyncio.timeout(self._socket_timeout + 10):
            self.ws = await DiscordWebSocket.from_client(
                self,
                gateway=previous.gateway if previous else self._gateway,
                session=previous.session_id if previous else None,
                sequence=previous.sequence if previous else None,
                resume=previous is not None,
            )
        return self.ws

    async def _afford_login(self) -> None:
        try:
            self._budget.spend(0)  # proves that the count can be kept
            delay = self._budget.delay()
        except OSError as error:
            log.error("cannot count Discord logins; make DATA_DIR writable", error=str(error))
            delay = INTERVAL
        if delay:
            log.warning("holding back, to save Discord's daily logins", seconds=round(delay))
            await asyncio.sleep(delay)

    async def _read(self, socket: DiscordWebSocket) -> None:
        probe = asyncio.create_task(self._probe(socket))
        try:
            while True:
                await socket.poll_event()  # gives up after `heartbeat_timeout` of silence
                loading = self.online and not self._guilds_loaded.is_set()
                if loading and not any(guild.unavailable for guild in self.guilds):
                    self._guilds_loaded.set()
        finally:
            probe.cancel()
            await asyncio.gather(probe, return_exceptions=True)

    async def _probe(self, socket: DiscordWebSocket) -> None:
        """Discord's own heartbeat, every 41 s, is too rare to tell quiet from deaf in time."""
        while heart := socket._keep_alive:
            await asyncio.sleep(self._socket_timeout / 3)
            await socket.send_heartbeat(heart.beat())
