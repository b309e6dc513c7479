"""Talks to a server at a URL, and says what its refusals mean. The library hides their status."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from gateway.host.tools.errors import MAX_MESSAGE_BYTES, TOO_LARGE
from gateway.settings.servers.definitions import HttpServer

_CONNECT_SECONDS = 10
_NO_OAUTH = "Servers that take only an OAuth login are not served."


class HttpLink:
    def __init__(self, server: HttpServer) -> None:
        self._server = server
        self.refusal = ""  # why the server refused the latest request; empty if it did not

    def explain(self, symptom: str) -> str:
        """The cause of a failure: the server's refusal if there was one, or else the symptom."""
        return self.refusal or symptom

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[tuple[Any, Any]]:
        url = self._server.url
        client = await asyncio.to_thread(self._new_client)  # it reads the certificates
        if self._server.uses_sse:
            async with sse_client(
                url,
                httpx_client_factory=lambda *_, **__: client,
                max_sse_event_size=MAX_MESSAGE_BYTES,
            ) as streams:
                yield streams
            return
        transport = streamable_http_client(
            url,
            http_client=client,
            max_sse_event_size=MAX_MESSAGE_BYTES,
            keep_open_on_network_error=True,  # or one call's failure would end all the others
        )
        async with client, transport as streams:
            yield streams

    def _new_client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            # A compressed answer could not be held to the limit on its size.
            headers={"Accept-Encoding": "identity", **self._server.headers},
            # Only connecting is limited here, since each caller sets its own time limit.
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            event_hooks={"request": [self._forget_refusal], "response": [self._inspect_response]},
        )

    async def _forget_refusal(self, request: httpx2.Request) -> None:
        if request.method == "POST":
            self.refusal = ""

    async def _inspect_response(self, response: httpx2.Response) -> None:
        # Streamable HTTP also tries a GET and a DELETE, which a server may refuse.
        if response.is_error and (response.request.method == "POST" or self._server.uses_sse):
            self.refusal = self._meaning_of(response)
        if not response.headers.get("content-type", "").startswith("text/event-stream"):
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _BoundedBody(response.stream)

    def _meaning_of(self, response: httpx2.Response) -> str:
        answered = f"It answered HTTP {response.status_code} {response.reason_phrase}".strip() + "."
        match response.status_code:
            case HTTPStatus.UNAUTHORIZED if not self._server.headers:
                return (
                    f"{answered} {_NO_OAUTH} If it also takes a token or an API key, put that in "
                    "its headers in MCP_CONFIG_FILE."
                )
            case HTTPStatus.UNAUTHORIZED:
                return f"{answered} Check the token in its headers. {_NO_OAUTH}"
            case HTTPStatus.FORBIDDEN:
                return f"{answered} Check what its token may do."
            case HTTPStatus.NOT_FOUND | HTTPStatus.METHOD_NOT_ALLOWED:
                return f"{answered} Check its url, and whether its type is http or sse."
        return answered


class _BoundedBody(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            size += len(chunk)
            if size > MAX_MESSAGE_BYTES:
                raise httpx2.StreamError(TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()
