"""Offers our tools to an agent as an MCP server, over HTTP on loopback."""

from __future__ import annotations

import asyncio
import json
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from backends.process.tasks import cancel_and_wait, uninterrupted
from backends.tools.calls import ToolCall, ToolResult
from backends.tools.catalog import Tool, offered_tools
from backends.tools.door import Door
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
PROGRESS_SECONDS = 15  # clients give up on a silent tool call, and an approval can take hours
_DOOR = Door()


@asynccontextmanager
async def serve_tools(config: BackendAdapterConfig, access: Access) -> AsyncIterator[ToolServer]:
    """Serves the tools that `access` allows, for as long as one agent session lives.

    Give the agent the server's `name`, `url` and `headers`, and wrap each prompt in
    `async with server.during_call(request, on_event, authorize)`. One task may enter this context
    and another leave it.
    """
    server = ToolServer(config, access, port=tools_port())
    mcp_sessions = StreamableHTTPSessionManager(
        Server(SERVER_NAME, on_list_tools=server.list_tools, on_call_tool=server.call_tool),
        session_idle_timeout=None,
    )
    is_ready = asyncio.Event()
    has_ended = asyncio.Event()

    async def serve() -> None:
        authorization = server.headers["Authorization"]
        async with mcp_sessions.run(), _DOOR.leading_to(mcp_sessions.handle_request, authorization):
            is_ready.set()
            await has_ended.wait()

    serving = asyncio.create_task(serve())
    serving.add_done_callback(lambda _: is_ready.set())  # if it fails, we must not wait for ever
    try:
        await is_ready.wait()
        yield server
    finally:
        has_ended.set()
        await uninterrupted(serving)


def tools_port() -> int:
    """All sessions share one, since a closed sandbox must know it before its agent starts."""
    return _DOOR.port


class ToolServer:
    """Answers the MCP requests of one agent session. Tools run only while a prompt is open."""

    name = SERVER_NAME

    def __init__(self, config: BackendAdapterConfig, access: Access, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}/mcp"
        self.headers = {"Authorization": f"Bearer {secrets.token_urlsafe(32)}"}
        self.tools = offered_tools(access, config.allowed_tools)
        self._config = config
        self._executor: ToolExecutor | None = None  # None between prompts
        self._running: set[asyncio.Task[ToolResult]] = set()

    @asynccontextmanager
    async def during_call(
        self, request: TurnRequest, on_event: StreamCallback, authorize: Authorize
    ) -> AsyncIterator[None]:
        """Lets tools run for one prompt. Leaving ends those that still run, and their processes."""
        self._executor = ToolExecutor(self._config, request, on_event, authorize)
        try:
            yield
        finally:
            self._executor = None
            await cancel_and_wait(*self._running)

    async def list_tools(self, context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_mcp_tool(tool) for tool in self.tools])

    async def call_tool(
        self, context: ServerRequestContext[Any, Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        tool_call = ToolCall(
            id=f"mcp_{secrets.token_hex(8)}",
            name=params.name,
            arguments=json.dumps(params.arguments or {}),
        )
        if self._executor is None:
            return _mcp_result(ToolResult(tool_call.id, "No turn is running.", failed=True))
        task = asyncio.create_task(self._executor.run(tool_call))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        try:
            await _report_progress_until_done(task, context)
        finally:
            task.cancel()  # if the agent gave up, a late approval must not run the tool
        if task.cancelled():
            return _mcp_result(ToolResult(tool_call.id, "The turn was stopped.", failed=True))
        return _mcp_result(task.result())


async def _report_progress_until_done(
    task: asyncio.Task[ToolResult], context: ServerRequestContext[Any, Any]
) -> None:
    reports = 0
    while True:
        done, _ = await asyncio.wait([task], timeout=PROGRESS_SECONDS)
        if done:
            return
        reports += 1
        await context.session.report_progress(reports)


def _mcp_tool(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.schema,
        _meta={"anthropic/alwaysLoad": True},  # or Claude hides the tool behind a search
        annotations=types.ToolAnnotations(read_only_hint=tool.kind is ToolKind.READ),
    )


def _mcp_result(result: ToolResult) -> types.CallToolResult:
    images = [
        types.ImageContent(data=image.base64, mime_type=image.media_type) for image in result.images
    ]
    return types.CallToolResult(
        content=[types.TextContent(text=result.text), *images], is_error=result.failed
    )
