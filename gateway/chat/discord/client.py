"""The discord.py client, and the loop that keeps its socket open."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import aiohttp
import discord
import structlog
import yarl
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from discord.http import Route

from backends.process.tasks import cancel_and_wait
from gateway.chat.discord.http_hooks import HttpHooks
from gateway.chat.discord.login_limit import INTERVAL, LoginBudget
from gateway.chat.discord.proxy import proxy_to, route_sockets
from gateway.chat.discord.rest import BAD_TOKEN
from gateway.chat.discord.screen import screen_payloads
from gateway.model.chat_errors import Fatal

log = structlog.get_logger()

# Takes an event's name in discord.py, and its first argument or None.
Subscriber = Callable[[str, Any], None]

INTENT_FIX = (
    "Turn on Message Content Intent on the Bot page at https://discord.com/developers/applications."
)
_FATAL_CLOSE_CODES = {
    4004: BAD_TOKEN,
    4011: "The bot is in too many Discord servers for one connection. Use a bot of its own.",
    4014: f"Discord does not let the bot read messages. {INTENT_FIX}",
}
_CLOSE_FOR_GOOD = 1000
_CLOSE_TO_RESUME = 4000

# All in seconds.
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 60.0
_LOGIN_SPACING = 5.0  # Discord takes one login in five seconds
_HANDSHAKE_ALLOWANCE = 10.0
_CLOSE_TIMEOUT = 1.0
_GUILDS_TIMEOUT = 5.0
_LONGEST_RATE_LIMIT_WAIT = 30.0  # beyond this, discord.py raises in place of waiting


class DiscordClient(discord.Client):
    """A client that delivers events in order, and reconnects within the budget of logins."""

    def __init__(self, budget: LoginBudget, gateway_url: str, socket_timeout: float) -> None:
        # The bot has no use for voice, so the libraries for it may be missing.
        discord.VoiceClient.warn_nacl = False
        discord.VoiceClient.warn_dave = False
        self.http_hooks = HttpHooks()
        super().__init__(
            intents=discord.Intents(guilds=True, messages=True, message_content=True),
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
            heartbeat_timeout=socket_timeout,
            max_ratelimit_timeout=_LONGEST_RATE_LIMIT_WAIT,
            http_trace=self.http_hooks.trace_config,
        )
        route_sockets(self.http)
        screen_payloads(self)
        self.online = False
        self._subscribers: list[Subscriber] = []
        self._budget = budget
        self._gateway_url = yarl.URL(gateway_url) if gateway_url else None
        self._socket_timeout = socket_timeout
        self._pause = _FIRST_PAUSE
        self._guilds_loaded = asyncio.Event()
        self._waiting_for_ready = False

    @property
    def own_id(self) -> int:
        return self.user.id if self.user else 0

    @property
    def _loading_guilds(self) -> bool:
        return self.online and not self._guilds_loaded.is_set()

    async def login(self, token: str) -> None:
        """May be repeated. Each time, discord.py opens an HTTP session and forgets the last."""
        await self.http.close()
        self.http.connector = discord.utils.MISSING  # it was closed with the session
        self.http.proxy, self.http.proxy_auth = proxy_to(Route.BASE)
        await super().login(token)

    async def cache_is_live(self) -> bool:
        """Whether discord.py's picture of the servers is current. Waits for one that is loading."""
        if self._loading_guilds:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._guilds_loaded.wait(), _GUILDS_TIMEOUT)
        return self.online and self._guilds_loaded.is_set()

    @contextmanager
    def subscribed(self, subscriber: Subscriber) -> Iterator[None]:
        """Give the subscriber every event that arrives during the block."""
        self._subscribers.append(subscriber)
        try:
            yield
        finally:
            self._subscribers.remove(subscriber)

    def dispatch(self, event: str, /, *args: Any, **kwargs: Any) -> None:
        """Hand events on in order. The base class would give each a task of its own."""
        if event == "connect":  # a new gateway session; `ready` comes two seconds later
            self._guilds_loaded.clear()
            self._waiting_for_ready = True
        elif event == "ready":
            self._guilds_loaded.set()
            self._waiting_for_ready = False
        elif event == "guild_available" and not self._waiting_for_ready:
            # A server is back from an outage. As with a new connection, events were missed.
            event = "connect"

        if event in ("connect", "resumed"):
            self.online = True
            self._pause = _FIRST_PAUSE
        for subscriber in self._subscribers:
            subscriber(event, args[0] if args else None)

    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        """Count a login, which discord.py is about to make."""
        with suppress(OSError):  # `_wait_for_budget` has reported it, and has waited
            self._budget.spend(1)

    async def stay_connected(self) -> None:
        """Open one socket after another, until cancelled or something is `Fatal`.

        This replaces `connect`, which crashes if its first attempt fails, and never backs off.
        """
        resumable: DiscordWebSocket | None = None
        while True:
            socket = None
            try:
                socket = await self._open(resumable)
                await self._read(socket)
            except ReconnectWebSocket as request:
                log.info("Discord socket closed or went silent; reconnecting")
                login_turned_away = not request.resume and not resumable and not self.online
                if login_turned_away:
                    await asyncio.sleep(_LOGIN_SPACING)  # a quick retry would fare no better
                can_resume = request.resume and socket and socket.session_id
                resumable = socket if can_resume else None
            except discord.ConnectionClosed as closed:
                if closed.code in _FATAL_CLOSE_CODES:
                    raise Fatal(_FATAL_CLOSE_CODES[closed.code]) from None
                log.warning("Discord closed the socket; reconnecting", code=closed.code)
                resumable = None
            except (aiohttp.ClientError, OSError) as error:
                log.warning("cannot reach Discord; retrying", error=repr(error))
                resumable = None
            except Exception:
                # discord.py could not parse an event. A new connection brings a catch-up.
                log.exception("unreadable event from Discord; reconnecting")
                resumable = None
            finally:
                self.online = False
                if socket:
                    await _close(socket, _CLOSE_TO_RESUME if resumable else _CLOSE_FOR_GOOD)
            await asyncio.sleep(self._pause)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    async def _open(self, previous: DiscordWebSocket | None) -> DiscordWebSocket:
        """Resume where the previous socket left off, or without one, log in anew."""
        if previous is None:
            await self._wait_for_budget()
        async with asyncio.timeout(self._socket_timeout + _HANDSHAKE_ALLOWANCE):
            if previous is None:
                self.ws = await DiscordWebSocket.from_client(self, gateway=self._gateway_url)
            else:
                self.ws = await DiscordWebSocket.from_client(
                    self,
                    gateway=previous.gateway,
                    session=previous.session_id,
                    sequence=previous.sequence,
                    resume=True,
                )
        return self.ws

    async def _wait_for_budget(self) -> None:
        try:
            self._budget.spend(0)  # proves that the count can be written
            delay = self._budget.delay()
        except OSError as error:
            log.error("cannot count Discord logins; make DATA_DIR writable", error=str(error))
            delay = INTERVAL
        if delay:
            log.warning("holding back, to save Discord's daily logins", seconds=round(delay))
            await asyncio.sleep(delay)

    async def _read(self, socket: DiscordWebSocket) -> None:
        """Read events until the socket ends, which discord.py reports by raising."""
        heartbeats = asyncio.create_task(self._send_extra_heartbeats(socket))
        try:
            while True:
                await socket.poll_event()  # gives up after `heartbeat_timeout` of silence
                # Once the last server has arrived, there is no need to wait for `ready`.
                if self._loading_guilds and not any(guild.unavailable for guild in self.guilds):
                    self._guilds_loaded.set()
        finally:
            await cancel_and_wait(heartbeats)

    async def _send_extra_heartbeats(self, socket: DiscordWebSocket) -> None:
        """The usual heartbeat, every 41 s, is too rare to tell a quiet socket from a deaf one."""
        while keep_alive := socket._keep_alive:
            await asyncio.sleep(self._socket_timeout / 3)
            await socket.send_heartbeat(keep_alive.beat())


async def _close(socket: DiscordWebSocket, code: int) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(socket.close(code), _CLOSE_TIMEOUT)
