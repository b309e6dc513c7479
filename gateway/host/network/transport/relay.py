"""The key relay: takes requests to a model's server, and adds the key that stays outside."""

from __future__ import annotations

import json
import re
import ssl
import zlib
from collections.abc import Mapping
from fnmatch import fnmatchcase
from http import HTTPStatus
from urllib.parse import quote

import aiohttp
import h11
from yarl import URL

from backends.sandbox import RELAY_PATH, ModelRoute
from gateway.host.network.admission import Destination
from gateway.host.network.transport.dialer import CONNECT_SECONDS, why
from gateway.host.network.transport.messages import (
    Client,
    RequestFailed,
    basic_login,
    has_body,
    header,
    passed_on,
    without,
)
from gateway.host.network.transport.upstream_proxy import refused_upstream, upstream_proxy

MAX_ERROR_BYTES = 2**20
_KEEP_ALIVE_SECONDS = 55
# A shorter key is a dummy for a local server. Masking it would garble ordinary words.
_MIN_SECRET_CHARS = 8

_METHODS = (b"GET", b"HEAD", b"POST", b"PUT", b"PATCH", b"DELETE")  # TRACE would echo the key
# Nothing that a server could decode, or tidy, into another path.
_PLAIN_PATH = re.compile(r"(/(?!\.+(/|$))[\w.~:@=,+-]+)*/?", re.ASCII)
# Some servers take these in place of the request's own method, host or path.
_OVERRIDING_HEADERS = (
    b"x-forwarded-host",
    b"x-http-method-override",
    b"x-original-url",
    b"x-rewrite-url",
)


class Relay:
    """Serves every conversation, so that connections to a vendor are used again."""

    def __init__(self, environ: Mapping[str, str], tls: ssl.SSLContext) -> None:
        self._environ = environ
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
        )

    async def forward(
        self, client: Client, request: h11.Request, routes: Mapping[str, ModelRoute]
    ) -> None:
        """Answer a request whose target starts with `RELAY_PATH`."""
        route, path, query = _check(request, routes)
        async with client.stream.while_connected():
            await client.invite_body()
            try:
                async with await self._send(client, request, route, path, query) as response:
                    await _pass_back(response, client, route)
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                message = f"Cannot reach the model's server for {route.name}: {_why(error)}."
                raise RequestFailed(HTTPStatus.BAD_GATEWAY, message) from None

    async def close(self) -> None:
        await self._session.close()

    async def _send(
        self, client: Client, request: h11.Request, route: ModelRoute, path: str, query: str
    ) -> aiohttp.ClientResponse:
        url = _outside_url(route, path, query)
        destination = Destination(url.raw_host or "", url.port or 0)
        try:
            return await self._session.request(
                request.method.decode(),
                url,
                headers=_outside_headers(request, route),
                data=client.body() if has_body(request) else None,
                proxy=upstream_proxy(self._environ, url.scheme, destination),
                allow_redirects=False,
            )
        except aiohttp.ClientHttpProxyError as error:
            raise refused_upstream(error.status, destination) from None


def _check(request: h11.Request, routes: Mapping[str, ModelRoute]) -> tuple[ModelRoute, str, str]:
    """The request's route, path and query, if it may pass."""
    location, _, query = request.target.decode().removeprefix(RELAY_PATH).partition("?")
    name, slash, rest = location.partition("/")
    path = slash + rest
    route = routes.get(name)
    if route is None:
        raise RequestFailed(HTTPStatus.NOT_FOUND, "This program was given no such model route.")
    if not _PLAIN_PATH.fullmatch(path) or not any(fnmatchcase(path, glob) for glob in route.paths):
        message = f"The key relay passes only these paths for {name}: {', '.join(route.paths)}"
        raise RequestFailed(HTTPStatus.FORBIDDEN, message)
    if request.method not in _METHODS:
        raise RequestFailed(HTTPStatus.METHOD_NOT_ALLOWED, "The key relay refuses that method.")
    if b"websocket" in header(request.headers, b"upgrade").lower():
        raise RequestFailed(HTTPStatus.UPGRADE_REQUIRED, "The key relay carries no WebSockets.")
    return route, path, query


def _outside_url(route: ModelRoute, path: str, query: str) -> URL:
    base = URL(route.url)
    parameters = [
        f"key={quote(route.key, safe='')}" if parameter == f"key={route.placeholder}" else parameter
        for parameter in query.split("&")
    ]
    return URL.build(
        scheme=base.scheme,
        authority=base.origin().raw_authority,
        path=base.raw_path.rstrip("/") + path,
        query_string="&".join(filter(None, [base.raw_query_string, *parameters])),
        encoded=True,
    )


def _outside_headers(request: h11.Request, route: ModelRoute) -> list[tuple[str, str]]:
    headers = passed_on(request.headers.raw_items())
    # An error's body is searched for the key, so it must come in an encoding that we can read.
    takes_gzip = b"gzip" in header(headers, b"accept-encoding").lower()
    headers = without(headers, b"accept-encoding", *_OVERRIDING_HEADERS)
    headers.append((b"Accept-Encoding", b"gzip" if takes_gzip else b"identity"))
    if login := basic_login(URL(route.url)):
        headers = without(headers, b"authorization")
        headers.append((b"Authorization", f"Basic {login}".encode()))
    return [
        (name.decode(), value.decode(errors="replace").replace(route.placeholder, route.key))
        for name, value in headers
    ]


async def _pass_back(response: aiohttp.ClientResponse, client: Client, route: ModelRoute) -> None:
    """Give the response to the program, with the key masked in its headers and in any error."""
    spellings = _secret_spellings(route)

    def masked(data: bytes) -> bytes:
        for spelling in spellings:
            data = data.replace(spelling, route.placeholder.encode())
        return data

    reason = masked((response.reason or "").encode(errors="replace"))
    headers = [(masked(name), masked(value)) for name, value in passed_on(response.raw_headers)]
    if response.status < HTTPStatus.MULTIPLE_CHOICES:
        await client.start_response(response.status, reason, headers)
        await client.send_body(response.content.iter_any())
        return
    body = await _error_body(response)
    if body is None:
        body = b"The key relay left out this error's text: it was too long, or unreadable.\n"
    headers = without(headers, b"content-encoding")
    await client.respond(response.status, reason, headers, masked(body))


async def _error_body(response: aiohttp.ClientResponse) -> bytes | None:
    """The whole body, decoded. None if that cannot be had."""
    body = b""
    async for data in response.content.iter_any():
        body += data
        if len(body) > MAX_ERROR_BYTES:
            return None
    encoding = header(response.raw_headers, b"content-encoding").lower()
    if encoding in (b"", b"identity"):
        return body
    gzip = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
    try:
        body = gzip.decompress(body, MAX_ERROR_BYTES)
    except zlib.error:
        return None
    return body if encoding == b"gzip" and gzip.eof else None


def _secret_spellings(route: ModelRoute) -> list[bytes]:
    """The route's secrets, as a server might quote them."""
    url = URL(route.url)
    spellings = []
    for secret in (route.key, basic_login(url), url.password or ""):
        if len(secret) >= _MIN_SECRET_CHARS:
            in_json = json.dumps(secret)[1:-1]
            spellings += [secret, in_json, in_json.replace("/", r"\/")]
            spellings += [quote(secret), quote(secret, safe="")]
    return [spelling.encode() for spelling in dict.fromkeys(spellings)]


def _why(error: Exception) -> str:
    """Never the error's own text, which may quote the key or the proxy's password."""
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return f"the machine's own proxy failed: {why(error.os_error)}"
    if isinstance(error, aiohttp.ClientConnectorError):
        return why(error.os_error)
    if isinstance(error, TimeoutError):
        return why(error)
    if isinstance(error, ValueError):
        return "its URL or its key is malformed; the operator must correct it"
    return "it sent no complete HTTP response"
