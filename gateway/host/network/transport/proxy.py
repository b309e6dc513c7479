"""The proxy: takes a program to the destinations that its conversation admits. It opens no TLS."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator, Mapping
from http import HTTPStatus

import h11
from yarl import URL

from backends.ports import DEFAULT_PORTS
from backends.process.tasks import cancel_and_wait
from gateway.host.network.admission import Admission, Destination
from gateway.host.network.transport.dialer import CONNECT_SECONDS, Dialer, why
from gateway.host.network.transport.messages import (
    Client,
    RequestFailed,
    Server,
    has_body,
    is_chunked,
    passed_on,
)
from gateway.host.network.transport.streams import Stream, join
from gateway.host.network.transport.targets import host_header, tunnel_target, url_target
from gateway.host.network.transport.upstream_proxy import (
    credentials,
    refused_upstream,
    upstream_proxy,
)


class Proxy:
    """Serves one conversation."""

    def __init__(self, admission: Admission, dialer: Dialer, environ: Mapping[str, str]) -> None:
        self._admission = admission
        self._dialer = dialer
        self._environ = environ

    async def tunnel(self, client: Client, request: h11.Request) -> None:
        """Answer a CONNECT."""
        destination = tunnel_target(request.target.decode())
        if has_body(request):
            raise RequestFailed(HTTPStatus.BAD_REQUEST, "A CONNECT cannot have a body.")
        scheme = "http" if destination.port == DEFAULT_PORTS["http"] else "https"
        upstream = upstream_proxy(self._environ, scheme, destination)

        with contextlib.ExitStack() as cleanup:
            async with client.stream.while_connected():
                outside = await self._admit_and_connect(destination, upstream)
                cleanup.callback(outside.close)
                if upstream:
                    await _ask_for_tunnel(Server(outside), upstream, destination)
            await client.start_response(HTTPStatus.OK, b"Connection established", [])
            await join(client.leave_http(), outside)

    async def forward(self, client: Client, request: h11.Request) -> None:
        """Answer a request for an http:// URL, over a connection of its own."""
        destination, path = url_target(request.target.decode())
        upstream = upstream_proxy(self._environ, "http", destination)

        host = host_header(destination)
        headers = [(b"Host", host.encode()), *passed_on(request.headers.raw_items())]
        headers.append((b"Connection", b"close"))
        if is_chunked(request):
            headers.append((b"Transfer-Encoding", b"chunked"))
        if upstream:
            headers += credentials(upstream)
        target = f"http://{host}{path}" if upstream else path

        async with client.stream.while_connected(), contextlib.AsyncExitStack() as cleanup:
            server = Server(await self._admit_and_connect(destination, upstream))
            cleanup.callback(server.stream.close)
            with _reaching(str(destination)):
                await server.start_request(request.method, target.encode(), headers)
                if has_body(request):
                    await client.invite_body()
                    # A server may answer before it has read the whole body.
                    upload = asyncio.create_task(_upload(client, server))
                    cleanup.push_async_callback(cancel_and_wait, upload)
                response = await server.response()
            if upstream and response.status_code == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
                raise refused_upstream(response.status_code, destination)
            headers = passed_on(response.headers.raw_items())
            await client.start_response(response.status_code, response.reason, headers)
            await client.send_body(server.body())

    async def _admit_and_connect(self, destination: Destination, upstream: URL | None) -> Stream:
        lookup = _Lookup(self._dialer, destination.host, may_find_nothing=upstream is not None)
        with _reaching(str(destination)):
            if refusal := await self._admission.admit(destination, lookup.addresses):
                raise RequestFailed(HTTPStatus.FORBIDDEN, refusal.reason)
            if upstream is None:
                return await self._dialer.connect(await lookup.addresses(), destination.port)
        with _reaching("the machine's own proxy"):
            return await self._dialer.connect_to_proxy(upstream)


class _Lookup:
    """Resolves a name at most once, so that we connect to the addresses that were judged."""

    def __init__(self, dialer: Dialer, host: str, *, may_find_nothing: bool) -> None:
        self._dialer = dialer
        self._host = host
        self._may_find_nothing = may_find_nothing
        self._lock = asyncio.Lock()
        self._found: tuple[str, ...] | OSError | None = None

    async def addresses(self) -> tuple[str, ...]:
        async with self._lock:
            if self._found is None:
                try:
                    self._found = await self._dialer.look_up(self._host)
                except OSError as error:
                    self._found = () if self._may_find_nothing else error
        if isinstance(self._found, OSError):
            raise self._found
        return self._found


async def _ask_for_tunnel(proxy: Server, url: URL, destination: Destination) -> None:
    target = str(destination).encode()
    with _reaching(f"{destination} through the machine's own proxy"):
        async with asyncio.timeout(CONNECT_SECONDS):
            await proxy.start_request(b"CONNECT", target, [(b"Host", target), *credentials(url)])
            await proxy.end_request()
            response = await proxy.response()
    if response.status_code >= HTTPStatus.MULTIPLE_CHOICES:
        raise refused_upstream(response.status_code, destination)
    proxy.leave_http()


async def _upload(client: Client, server: Server) -> None:
    try:
        await server.send_body(client.body())
    except h11.ProtocolError:
        server.stream.close()  # it would wait for the rest of a body that is broken
    except OSError:
        pass  # whoever reads from that end finds out too


@contextlib.contextmanager
def _reaching(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RequestFailed(HTTPStatus.BAD_GATEWAY, f"Cannot reach {what}: {why(error)}.") from None
