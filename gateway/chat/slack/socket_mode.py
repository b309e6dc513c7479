"""A Socket Mode adapter for Bolt. Bolt's own retries a dead token or a spent URL for ever."""

from __future__ import annotations

import asyncio
import json
from contextlib import suppress
from http import HTTPStatus

import aiohttp
import structlog
from slack_bolt.async_app import AsyncApp
from slack_bolt.request.async_request import AsyncBoltRequest

from gateway.chat.slack.api import Json, SlackApi, network_errors
from gateway.model.chat import ChatError, Fatal, Listener, RetryLater

log = structlog.get_logger()

_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 30.0
_CLOSE_SECONDS = 1.0


class SocketMode:
    """Keeps a socket to Slack open, and gives its events to a Bolt app."""

    def __init__(self, api: SlackApi, timeout: float) -> None:
        self._api = api
        # After a ping, aiohttp waits half as long again for the pong. Together that is `timeout`.
        self._ping_seconds = timeout * 2 / 3
        self._greeted_socket: aiohttp.ClientWebSocketResponse | None = None

    @property
    def ready(self) -> bool:
        """Whether the last socket on which Slack said hello is still open."""
        return self._greeted_socket is not None and not self._greeted_socket.closed

    async def stay_connected(
        self, app: AsyncApp, listener: Listener, tasks: asyncio.TaskGroup
    ) -> None:
        """Open one socket after another, each on a new URL. Only `Fatal` ends it."""
        pause = _FIRST_PAUSE
        while True:
            try:
                was_greeted = await self._use_one_socket(app, listener, tasks)
                if was_greeted:
                    pause = _FIRST_PAUSE
                log.info("Slack's socket closed; reconnecting")
                await self._api.get("auth.test")  # the app token can outlive the bot's
            except RetryLater as error:
                await asyncio.sleep(error.seconds)
            except ChatError as error:
                log.warning("cannot reach Slack; trying again", reason=str(error), seconds=pause)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _use_one_socket(
        self, app: AsyncApp, listener: Listener, tasks: asyncio.TaskGroup
    ) -> bool:
        """Read a new socket until it closes or goes deaf. Return whether Slack said hello on it."""
        url = await self._api.socket_url()
        with network_errors("socket"):
            async with self._api.session.ws_connect(
                url,
                heartbeat=self._ping_seconds,
                timeout=aiohttp.ClientWSTimeout(ws_close=_CLOSE_SECONDS),
                proxy=self._api.client.proxy,
            ) as socket:
                await self._read(socket, app, listener, tasks)
        return self._greeted_socket is socket

    async def _read(
        self,
        socket: aiohttp.ClientWebSocketResponse,
        app: AsyncApp,
        listener: Listener,
        tasks: asyncio.TaskGroup,
    ) -> None:
        async for message in socket:
            frame = _parse_frame(message)
            if frame.get("reason") == "link_disabled":
                raise Fatal("Socket Mode is off. Turn it on in the Slack app's settings.")
            if frame.get("type") == "disconnect":
                return
            if frame.get("num_connections", 1) > 1:
                log.warning(
                    "this Slack app has other connections, and each gets only some of "
                    "the messages; give every daemon its own app",
                    connections=frame["num_connections"],
                )
            if frame.get("type") == "hello":
                listener.connected()
                self._greeted_socket = socket
            elif "envelope_id" in frame:
                # With a task each, a burst of events can share one commit. Their order is kept,
                # because nothing on the way to the listener suspends.
                tasks.create_task(_dispatch_and_acknowledge(app, socket, frame))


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
    app: AsyncApp, socket: aiohttp.ClientWebSocketResponse, frame: Json
) -> None:
    """If the listener fails, the event is not acknowledged, so Slack sends it again."""
    try:
        request = AsyncBoltRequest(mode="socket_mode", body=frame["payload"])
        response = await app.async_dispatch(request)
    except Exception:
        log.exception("cannot read an event from Slack")
        return
    if response.status < HTTPStatus.INTERNAL_SERVER_ERROR:
        with suppress(aiohttp.ClientError, OSError):  # here too, Slack will send it again
            await socket.send_json({"envelope_id": frame["envelope_id"]})
