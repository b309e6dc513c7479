"""Offers tools to agents as an MCP server, over HTTP on loopback."""

from __future__ import annotations

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from backends.process.tasks import uninterrupted
from backends.toolbox import SERVER_NAME, ToolListing
from backends.tools.calls import ToolCall, ToolResult
from backends.tools.port import SharedPort
from backends.tools.visitor import Visitor

PROGRESS_SECONDS = 15  # clients give up on a silent tool call, and an approval can take hours
_PORT = SharedPort()

FindVisitor = Callable[[str], Visitor | None]  # by a request's Authorization header


@asynccontextmanager
async def serve_tools(find_visitor: FindVisitor) -> AsyncIterator[int]:
    """Yields the port. One task may enter this context, and another leave it."""
    handlers = _Handlers(find_visitor)
    mcp_sessions = StreamableHTTPSessionManager(
        Server(SERVER_NAME, on_list_tools=handlers.list_tools, on_call_tool=handlers.call_tool),
        session_idle_timeout=None,
    )
    is_ready = asyncio.Event()
    has_ended = asyncio.Event()

    async def serve() -> None:
        leading = _PORT.leading_to(mcp_sessions.handle_request, admits=find_visitor)
        async with mcp_sessions.run(), leading:
            is_ready.set()
            await has_ended.wait()

    serving = asyncio.create_task(serve())
    serving.add_done_callback(lambda _: is_ready.set())  # if it fails, we must not wait for ever
    try:
        await is_ready.wait()
        yield _PORT.number
    finally:
        has_ended.set()
        await uninterrupted(serving)


class _Handlers:
    def __init__(self, find_visitor: FindVisitor) -> None:
        self._find_visitor = find_visitor

    async def list_tools(
        self, context: ServerRequestContext[Any, Any], params: object
    ) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(_mcp_tool, self._visitor(context).tools)))

    async def call_tool(
        self, context: ServerRequestContext[Any, Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        tool_call = ToolCall(
            id=f"mcp_{secrets.token_hex(8)}",
            name=params.name,
            arguments=json.dumps(params.arguments or {}),
        )
        task = self._visitor(context).start(tool_call)
        if task is None:
            return _mcp_result(ToolResult(tool_call.id, "No turn is running.", failed=True))
        try:
            await _report_progress_until_done(task, context)
        finally:
            task.cancel()  # if the agent gave up, a late approval must not run the tool
        if task.cancelled():
            return _mcp_result(ToolResult(tool_call.id, "The turn was stopped.", failed=True))
        return _mcp_result(task.result())

    def _visitor(self, context: ServerRequestContext[Any, Any]) -> Visitor:
        assert context.request, "every request comes over HTTP"
        return self._find_visitor(context.request.headers["authorization"]) or Visitor(())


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


def _mcp_tool(tool: ToolListing) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.schema,
        _meta={"anthropic/alwaysLoad": True},  # or Claude hides the tool behind a search
        annotations=types.ToolAnnotations(read_only_hint=tool.only_reads),
    )


def _mcp_result(result: ToolResult) -> types.CallToolResult:
    images = [
        types.ImageContent(data=image.base64, mime_type=image.media_type) for image in result.images
    ]
    return types.CallToolResult(
        content=[types.TextContent(text=result.text), *images], is_error=result.failed
    )
