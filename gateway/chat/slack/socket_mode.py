"""A Socket Mode adapter for Bolt, whose own would retry a revoked token or a used URL for ever."""

from __future__ import annotations

import asyncio
import json
from contextlib import suppress
from enum import Enum, auto
from http import HTTPStatus

import aiohttp
import structlog
from slack_bolt.async_app import AsyncApp
from slack_bolt.request.async_request import AsyncBoltRequest

from gateway.chat.slack.api import Json, SlackApi, network_errors
from gateway.model.chat_errors import ChatError, Fatal, RetryLater
from gateway.model.platform import Listener

log = structlog.get_logger()

_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 30.0
_CLOSE_SECONDS = 1.0
_PRESS_SECONDS = 2.0  # after three, Slack tells the presser that the press failed
_REFRESH_REASONS = ("refresh_requested", "warning")

Socket = aiohttp.ClientWebSocketResponse


class _Ending(Enum):
    """Why another socket is needed."""

    NO_HELLO = auto()
    CLOSED = auto()
    REFRESH = auto()


class SocketMode:
    """Keeps a socket to Slack open, and gives its events to a Bolt app."""

    def __init__(self, api: SlackApi, timeout: float) -> None:
        self._api = api
        self._timeout = timeout
        # After a ping, aiohttp waits half as long again for the pong. Together that is `timeout`.
        self._ping_seconds = timeout * 2 / 3
        self._greeted_sockets: set[Socket] = set()  # two, during a refresh

    @property
    def ready(self) -> bool:
        """Whether a socket on which Slack said hello is still open."""
        return self._open_sockets() > 0

    async def stay_connected(
        self, app: AsyncApp, listener: Listener, tasks: asyncio.TaskGroup
    ) -> None:
        """Open one socket after another, each on a new URL. Only `Fatal` ends it."""
        pause = _FIRST_PAUSE
        while True:
            try:
                ending = await self._use_one_socket(app, listener, tasks)
                if ending is not _Ending.NO_HELLO:
                    pause = _FIRST_PAUSE
                if ending is _Ending.REFRESH and self._open_sockets() == 1:
                    continue  # the old socket will not stay open for long
                log.info("Slack's socket closed; reconnecting")
                await self._api.get("auth.test")  # the app token can outlive the bot's
            except RetryLater as error:
                await asyncio.sleep(error.seconds)
            except ChatError as error:
                log.warning("cannot reach Slack; trying again", reason=str(error), seconds=pause)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _open_sockets(self) -> int:
        return sum(not socket.closed for socket in self._greeted_sockets)

    async def _use_one_socket(
        self, app: AsyncApp, listener: Listener, tasks: asyncio.TaskGroup
    ) -> _Ending:
        """Read a new socket until another is needed."""
        url = await self._api.socket_url()
        with network_errors("socket"):
            socket = await self._api.session.ws_connect(
                url,
                heartbeat=self._ping_seconds,
                timeout=aiohttp.ClientWSTimeout(ws_close=_CLOSE_SECONDS),
                proxy=self._api.client.proxy,
            )
            is_refresh = False
            try:
                is_refresh = await self._read(socket, app, listener, tasks)
                if socket not in self._greeted_sockets:
                    return _Ending.NO_HELLO
                return _Ending.REFRESH if is_refresh else _Ending.CLOSED
            finally:
                if is_refresh:
                    tasks.create_task(self._read_to_its_end(socket, app, listener, tasks))
                else:
                    await self._close(socket)

    async def _read_to_its_end(
        self, socket: Socket, app: AsyncApp, listener: Listener, tasks: asyncio.TaskGroup
    ) -> None:
        """Slack may use the old socket until it closes it, and never sends a press twice."""
        try:
            with suppress(aiohttp.ClientError, OSError):  # a TimeoutError is an OSError
                async with asyncio.timeout(self._timeout):
                    while await self._read(socket, app, listener, tasks):
                        pass  # Slack warns more than once
        finally:
            await self._close(socket)

    async def _close(self, socket: Socket) -> None:
        self._greeted_sockets.discard(socket)
        await socket.close()

    async def _read(
        self, socket: Socket, app: AsyncApp, listener: Listener, tasks: asyncio.TaskGroup
    ) -> bool:
        """Return True when Slack asks for a refresh, and False when the socket is of no use."""
        async for message in socket:
            frame = _parse_frame(message)
            if frame.get("reason") == "link_disabled":
                raise Fatal("Socket Mode is off. Turn it on in the Slack app's settings.")
            if frame.get("type") == "disconnect":
                return frame.get("reason") in _REFRESH_REASONS
            if frame.get("type") == "hello":
                self._on_hello(socket, frame, listener)
            elif "envelope_id" in frame:
                # With a task each, a burst of events can share one commit. Their order is kept,
                # because nothing suspends on an ordinary message's way to the listener.
                tasks.create_task(_dispatch_and_acknowledge(app, socket, frame, tasks))
        return False

    def _on_hello(self, socket: Socket, frame: Json, listener: Listener) -> None:
        if not self.ready:  # with the old socket still open, no event can have been missed
            listener.connected()
        self._greeted_sockets.add(socket)
        if frame.get("num_connections", 1) > len(self._greeted_sockets):
            log.warning(
                "this Slack app has other connections, and each gets only some of "
                "the messages; give every daemon its own app",
                connections=frame["num_connections"],
            )


def _parse_frame(message: aiohttp.WSMessage) -> Json:
    """The JSON object in a message, or an empty one if it holds anything else."""
    if message.type is not aiohttp.WSMsgType.TEXT:
        return {}
    try:
        frame = json.loads(message.data)
    except ValueError:
        return {}
    return frame if isinstance(frame, dict) else {}


async def _dispatch_and_acknowledge(
    app: AsyncApp, socket: Socket, frame: Json, tasks: asyncio.TaskGroup
) -> None:
    """If the listener fails, the event is not acknowledged, so Slack sends it again.

    Slack never sends a press again, so a slow one is acknowledged before it is carried out. A
    crash in between leaves its button as it was, to be pressed again.
    """
    if frame.get("type") == "interactive":
        in_time = tasks.create_task(_acknowledge(socket, frame, after=_PRESS_SECONDS))
        is_taken = await _dispatch(app, frame)
        if in_time.cancel() and is_taken:
            await _acknowledge(socket, frame)
    elif await _dispatch(app, frame):
        await _acknowledge(socket, frame)


async def _acknowledge(socket: Socket, frame: Json, after: float = 0.0) -> None:
    if after:
        await asyncio.sleep(after)
    with suppress(aiohttp.ClientError, OSError):  # Slack sends an event again, if this is lost
        await socket.send_json({"envelope_id": frame["envelope_id"]})


async def _dispatch(app: AsyncApp, frame: Json) -> bool:
    """Return whether the event was dealt with."""
    try:
        request = AsyncBoltRequest(mode="socket_mode", body=frame["payload"])
        response = await app.async_dispatch(request)
    except Exception:
        log.exception("cannot read an event from Slack")
        return False
    return response.status < HTTPStatus.INTERNAL_SERVER_ERROR
