"""A Socket Mode adapter for Bolt. Bolt's own retries a dead token or a spent URL for ever."""

from __future__ import annotations

import asyncio
import json
from contextlib import suppress

import aiohttp
import structlog
from slack_bolt.async_app import AsyncApp
from slack_bolt.request.async_request import AsyncBoltRequest

from gateway.chat.slack.api import Json, SlackApi, network
from gateway.model.chat import ChatError, Fatal, Listener, RetryLater

log = structlog.get_logger()

_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 30.0


class SocketMode:
    def __init__(self, api: SlackApi, timeout: float) -> None:
        self._api = api
        self._timeout = timeout
        self._greeted: aiohttp.ClientWebSocketResponse | None = None

    @property
    def ready(self) -> bool:
        return self._greeted is not None and not self._greeted.closed

    async def receive(self, app: AsyncApp, listener: Listener, tasks: asyncio.TaskGroup) -> None:
        """Keep a socket open, each time on a new URL. Only `Fatal` ends it."""
        pause = _FIRST_PAUSE
        while True:
            try:
                if await self._one_socket(app, listener, tasks):
                    pause = _FIRST_PAUSE
                log.info("Slack's socket closed; reconnecting")
                await self._api.get("auth.test")  # the app token can outlive the bot's
            except RetryLater as error:
                await asyncio.sleep(error.seconds)
            except ChatError as error:
                log.warning("cannot reach Slack; trying again", reason=str(error), seconds=pause)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _one_socket(
        self, app: AsyncApp, listener: Listener, tasks: asyncio.TaskGroup
    ) -> bool:
        """Whether Slack said hello before the socket closed or went deaf."""
        url, greeted = await self._api.socket_url(), False
        with network("socket"):
            async with self._api.session.ws_connect(
                url,
                heartbeat=self._timeout * 2 / 3,  # aiohttp waits half as long again for the pong
                timeout=aiohttp.ClientWSTimeout(ws_close=1.0),
                proxy=self._api.client.proxy,
            ) as socket:
                async for message in socket:
                    frame = _frame(message)
                    if frame.get("reason") == "link_disabled":
                        raise Fatal("Socket Mode is off. Turn it on in the Slack app's settings.")
                    if frame.get("type") == "disconnect":
                        break
                    if frame.get("num_connections", 1) > 1:
                        log.warning(
                            "this Slack app has other connections, and each gets only some of "
                            "the messages; give every daemon its own app",
                            connections=frame["num_connections"],
                        )
                    if frame.get("type") == "hello":
                        listener.connected()
                        self._greeted, greeted = socket, True
                    elif "envelope_id" in frame:
                        # Nothing on the way to the listener suspends, so the order is kept,
                        # and a burst of events can share one commit.
                        tasks.create_task(_handle(app, socket, frame))
        return greeted


def _frame(message: aiohttp.WSMessage) -> Json:
    with suppress(ValueError):
        if message.type is aiohttp.WSMsgType.TEXT:
            frame = json.loads(message.data)
            return frame if isinstance(frame, dict) else {}
    return {}


async def _handle(app: AsyncApp, socket: aiohttp.ClientWebSocketResponse, frame: Json) -> None:
    try:
        request = AsyncBoltRequest(mode="socket_mode", body=frame["payload"])
        response = await app.async_dispatch(request)
    except Exception:
        log.exception("cannot read an event from Slack")
        return
    if response.status < 500:
        with suppress(aiohttp.ClientError, OSError):  # Slack will send it again
            await socket.send_json({"envelope_id": frame["envelope_id"]})
