"""Offers the executor to an agent as an MCP server, over HTTP on loopback."""

from __future__ import annotations

import asyncio
import json
import secrets
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import uvicorn
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from backends.process.tasks import uninterrupted
from backends.tools.calls import ToolCall, ToolResult
from backends.tools.catalog import Tool, offered_tools
from backends.tools.executor import ToolExecutor
from backends.types import (
    Access,
    Authorize,
    BackendAdapterConfig,
    StreamCallback,
    ToolKind,
    TurnRequest,
)

SERVER_NAME = "threadhand"
PROGRESS_SECONDS = 15  # clients give up on a silent call, and an approval can take hours


class ToolServer:
    """One agent session's tools. Calls run only inside `turn`."""

    name = SERVER_NAME

    def __init__(self, config: BackendAdapterConfig, access: Access, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}/mcp"
        self.headers = {"Authorization": f"Bearer {secrets.token_urlsafe(32)}"}
        self.tools: tuple[Tool, ...] = offered_tools(access, config.allowed_tools)
        self._config = config
        self._executor: ToolExecutor | None = None
        self._calls: set[asyncio.Task[ToolResult]] = set()

    @asynccontextmanager
    async def turn(
        self, request: TurnRequest, on_event: StreamCallback, authorize: Authorize
    ) -> AsyncIterator[None]:
        """Leaving ends the calls that still run, and waits for their processes."""
        self._executor = ToolExecutor(self._config, request, on_event, authorize)
        try:
            yield
        finally:
            self._executor = None
            for task in self._calls:
                task.cancel()
            await uninterrupted(asyncio.gather(*self._calls, return_exceptions=True))

    async def _list(self, context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool.name,
                    description=tool.description,
                    input_schema=tool.schema,
                    _meta={"anthropic/alwaysLoad": True},  # or Claude hides it behind a search
                    annotations=types.ToolAnnotations(read_only_hint=tool.kind is ToolKind.READ),
                )
                for tool in self.tools
            ]
        )

    async def _call(
        self, context: ServerRequestContext[Any, Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        call = ToolCall(
            f"mcp_{secrets.token_hex(8)}", params.name, json.dumps(params.arguments or {})
        )
        if self._executor is None:
            return _reply(ToolResult(call.id, "No turn is running.", failed=True))
        task = asyncio.create_task(self._executor.run(call))
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)
        try:
            waited = 0
            while not (await asyncio.wait([task], timeout=PROGRESS_SECONDS))[0]:
                waited += 1
                await context.session.report_progress(waited)
        finally:
            task.cancel()  # the agent gave up, so a late approval must not run the call
        if task.cancelled():
            return _reply(ToolResult(call.id, "The turn was stopped.", failed=True))
        return _reply(task.result())


def _reply(result: ToolResult) -> types.CallToolResult:
    images = [types.ImageContent(data=i.base64, mime_type=i.media_type) for i in result.images]
    return types.CallToolResult(
        content=[types.TextContent(text=result.text), *images], is_error=result.failed
    )


class _Http(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The signals belong to the daemon."""
        yield


@asynccontextmanager
async def serve_tools(config: BackendAdapterConfig, access: Access) -> AsyncIterator[ToolServer]:
    """Serve the tools that `access` allows, for as long as one agent session lives.

    Give the agent the server's `name`, `url` and `headers`, and wrap each prompt in
    `async with server.turn(request, on_event, authorize)`. One task may enter this context
    and another leave it.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = ToolServer(config, access, listener.getsockname()[1])
        sessions = StreamableHTTPSessionManager(
            Server(SERVER_NAME, on_list_tools=server._list, on_call_tool=server._call),
            session_idle_timeout=None,
        )
        token = server.headers["Authorization"].encode()

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            given = Headers(scope=scope).get("authorization", "").encode()
            if not secrets.compare_digest(given, token):
                await Response(status_code=401)(scope, receive, send)
            elif scope["method"] == "GET":  # we have nothing to say outside a call
                await Response(status_code=405)(scope, receive, send)
            else:
                await sessions.handle_request(scope, receive, send)

        http = _Http(
            uvicorn.Config(
                app,
                interface="asgi3",
                lifespan="off",
                ws="none",
                log_config=None,
                log_level="warning",
                access_log=False,
                timeout_graceful_shutdown=1,
            )
        )

        async def serve() -> None:
            async with sessions.run():
                await http.serve([listener])

        # The socket is listening already, so the agent may connect at once.
        serving = asyncio.create_task(serve())
        try:
            yield server
        finally:
            http.should_exit = True
            await uninterrupted(serving)
