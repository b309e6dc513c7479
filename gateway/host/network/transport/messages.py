"""HTTP/1.1 messages on a stream, for the proxy and the relay."""

from __future__ import annotations

import asyncio
import base64
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from http import HTTPStatus

import h11
from yarl import URL

from gateway.host.network.transport.streams import Stream

MAX_HEAD_BYTES = 2**16

Headers = list[tuple[bytes, bytes]]

# These are about one connection, and mean nothing on the next.
_HOP_HEADERS = frozenset(
    {
        b"connection",
        b"expect",
        b"host",
        b"keep-alive",
        b"proxy-authenticate",
        b"proxy-authorization",
        b"proxy-connection",
        b"te",
        b"trailer",
        b"transfer-encoding",
        b"upgrade",
    }
)


class RequestFailed(Exception):
    """We answer the request ourselves. The message is for the program that sent it."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Peer:
    def __init__(self, stream: Stream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream = stream
        self._http = h11.Connection(role, max_incomplete_event_size=MAX_HEAD_BYTES)

    async def body(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._receive(), h11.Data):
            yield bytes(event.data)
            await asyncio.sleep(0)  # or thousands of tiny chunks would hold up the event loop

    def leave_http(self) -> Stream:
        """Stop reading HTTP after a successful CONNECT, and return the stream of raw bytes."""
        early_data, _ = self._http.trailing_data
        self.stream.unread(early_data)
        return self.stream

    async def send_body(self, body: AsyncIterable[bytes]) -> None:
        async for data in body:
            await self._send(h11.Data(data))
        await self._send(h11.EndOfMessage())

    async def _receive(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self.stream.read())
        return event

    async def _send(self, *events: h11.Event) -> None:
        if data := b"".join(self._http.send(event) or b"" for event in events):
            await self.stream.write(data)


class Client(_Peer):
    """A program inside the sandbox, which sends us requests."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream, h11.SERVER)
        self._wants_only_head = False

    async def next_request(self) -> h11.Request | None:
        """None if it has no more."""
        self._wants_only_head = False
        request = await self._receive()
        if not isinstance(request, h11.Request):
            return None
        self._wants_only_head = request.method == b"HEAD"
        if not has_body(request):
            await self._receive()  # the end of the message
        return request

    async def invite_body(self) -> None:
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))

    async def start_response(self, status: int, reason: bytes, headers: Headers) -> None:
        await self._send(h11.Response(status_code=status, reason=reason, headers=headers))

    async def respond(self, status: int, reason: bytes, headers: Headers, body: bytes) -> None:
        headers = [*without(headers, b"content-length"), (b"Content-Length", b"%d" % len(body))]
        head = h11.Response(status_code=status, reason=reason, headers=headers)
        is_bodiless = self._wants_only_head or status == HTTPStatus.NOT_MODIFIED
        await self._send(head, h11.Data(b"" if is_bodiless else body), h11.EndOfMessage())

    async def fail(self, status: HTTPStatus, message: str) -> None:
        """Say why, unless a response has begun. Nothing more can be sent afterwards."""
        if self._http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            headers = [(b"Content-Type", b"text/plain; charset=utf-8"), (b"Connection", b"close")]
            await self.respond(status, status.phrase.encode(), headers, f"{message}\n".encode())

    def keep_alive(self) -> bool:
        """Prepare for another request, if the connection can take one."""
        if self._http.our_state is h11.DONE and self._http.their_state is h11.DONE:
            self._http.start_next_cycle()
            return True
        return False


class Server(_Peer):
    """A server outside the sandbox, to which we send one request."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream, h11.CLIENT)

    async def start_request(self, method: bytes, target: bytes, headers: Headers) -> None:
        await self._send(h11.Request(method=method, target=target, headers=headers))

    async def end_request(self) -> None:
        await self._send(h11.EndOfMessage())

    async def response(self) -> h11.Response:
        """Raises `OSError` if none comes."""
        try:
            while isinstance(event := await self._receive(), h11.InformationalResponse):
                pass
        except h11.RemoteProtocolError:
            event = None
        if not isinstance(event, h11.Response):
            raise ConnectionError("it sent no valid HTTP response")
        return event


def header(headers: Iterable[tuple[bytes, bytes]], name: bytes) -> bytes:
    """All the values for a lower-case name, as one."""
    return b",".join(value for each, value in headers if each.lower() == name)


def without(headers: Iterable[tuple[bytes, bytes]], *names: bytes) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


def basic_login(url: URL) -> str:
    """The URL's user and password, as they follow `Basic` in a header. Empty if it has none."""
    if url.user is None and url.password is None:
        return ""
    return base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()


def is_chunked(request: h11.Request) -> bool:
    return bool(header(request.headers, b"transfer-encoding"))


def has_body(request: h11.Request) -> bool:
    return is_chunked(request) or int(header(request.headers, b"content-length") or 0) > 0


def passed_on(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    """The headers to forward, without those that concern only one connection."""
    headers = list(headers)
    named = {name.strip() for name in header(headers, b"connection").lower().split(b",")}
    named.discard(b"content-length")
    if header(headers, b"transfer-encoding"):
        named.add(b"content-length")  # two ends must never disagree on where a body stops
    return without(headers, *_HOP_HEADERS, *named)
