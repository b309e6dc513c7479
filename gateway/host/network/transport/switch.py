"""Accepts the connections of one sandbox, and gives each to the proxy, the relay or a port."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus

import h11
import structlog

from backends.sandbox import PROXY_PORT, RELAY_PATH, ModelRoute
from gateway.host.network.transport.dialer import Dialer
from gateway.host.network.transport.messages import Client, RequestFailed
from gateway.host.network.transport.proxy import Proxy
from gateway.host.network.transport.relay import Relay
from gateway.host.network.transport.streams import Stream, join, readable

log = structlog.get_logger()

# For a request's head to arrive, whether on a new connection or on one that was kept alive.
HEAD_SECONDS = 120
_ACCEPT_RETRY_SECONDS = 1
_LOOPBACK = ("127.0.0.1", "::1")


@dataclass(frozen=True, kw_only=True)
class Switch:
    proxy: Proxy
    relay: Relay
    dialer: Dialer
    routes: Mapping[str, ModelRoute]
    # A connection holds one of each. It waits in its listener's queue until it can.
    allowances: Sequence[asyncio.Semaphore]

    async def serve(self, port: int, listener: socket.socket) -> None:
        """Until it is cancelled, which ends the connections too."""
        async with asyncio.TaskGroup() as connections:
            while True:
                await readable(listener.fileno())
                with contextlib.ExitStack() as held:
                    for allowance in self.allowances:
                        await allowance.acquire()
                        held.callback(allowance.release)
                    try:
                        connected = held.enter_context(listener.accept()[0])
                    except OSError as error:
                        log.warning("connection from a sandbox not accepted", error=str(error))
                        await asyncio.sleep(_ACCEPT_RETRY_SECONDS)
                        continue
                    task = connections.create_task(self._serve_connection(port, connected))
                    _release_after(task, held.pop_all())

    async def _serve_connection(self, port: int, connected: socket.socket) -> None:
        try:
            with contextlib.closing(await Stream.over(connected)) as inside:
                if port == PROXY_PORT:
                    await self._serve_requests(Client(inside))
                else:
                    with contextlib.closing(await self.dialer.connect(_LOOPBACK, port)) as outside:
                        await join(inside, outside)
        except OSError:
            pass  # one end went away, or was never there; closing tells the other
        except Exception:
            log.exception("connection from a sandbox failed", port=port)

    async def _serve_requests(self, client: Client) -> None:
        try:
            while True:
                async with asyncio.timeout(HEAD_SECONDS):
                    request = await client.next_request()
                if request is None:
                    return
                await self._answer(client, request)
                if not client.keep_alive():
                    break
        except RequestFailed as failure:
            await client.fail(failure.status, str(failure))
        except h11.RemoteProtocolError as error:
            await client.fail(HTTPStatus.BAD_REQUEST, f"That is not a valid request: {error}")
        await client.stream.linger()

    async def _answer(self, client: Client, request: h11.Request) -> None:
        if request.method == b"CONNECT":
            await self.proxy.tunnel(client, request)
        elif request.target.startswith(RELAY_PATH.encode()):
            await self.relay.forward(client, request, self.routes)
        else:
            await self.proxy.forward(client, request)


def _release_after(task: asyncio.Task[None], held: contextlib.ExitStack) -> None:
    """Unlike a `finally` in the task, this also works if it is cancelled before it has begun."""
    task.add_done_callback(lambda _: held.close())
