"""Offers tools to agents as an MCP server, over HTTP on loopback.

It keeps no MCP sessions, so a CLI that is killed leaves nothing behind. It does without the `mcp`
package, which every daemon would pay for with 59 MB and a second of its first turn.
"""

from __future__ import annotations

import asyncio
import itertools
import json
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web

from backends.cli.door_visitor import Visitor
from backends.cli.records import Json, json_record
from backends.toolbox import SERVER_NAME, ToolListing
from backends.tools.calls import ToolCall, ToolResult

log = logging.getLogger(__name__)

PROGRESS_SECONDS = 15.0  # clients give up on a silent tool call, and an approval can take hours
MAX_REQUEST_BYTES = 16 * 2**20
# Newest first. A client of a later revision goes back to these when `server/discover` fails.
_REVISIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
_INVALID_REQUEST = -32600
_METHOD_NOT_FOUND = -32601
_INVALID_PARAMS = -32602

FindVisitor = Callable[[str], Visitor | None]  # by its token


class ToolServer:
    def __init__(self, find_visitor: FindVisitor) -> None:
        self._find_visitor = find_visitor
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_post("/mcp", self._answer)
        # A handler is cancelled when its client hangs up, which withdraws its tool call.
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=1
        )

    async def start(self) -> int:
        """Returns the port."""
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return int(self._runner.addresses[0][1])

    async def close(self) -> None:
        await self._runner.cleanup()

    async def _answer(self, http: web.Request) -> web.StreamResponse:
        token = http.headers.get("Authorization", "").removeprefix("Bearer ")
        visitor = self._find_visitor(token)
        if visitor is None:
            return web.Response(status=401)
        message = json_record(await http.read()) or {}
        match message:
            case {"id": int() | str(), "method": str()}:
                return await _answer_request(http, visitor, message)
            case {
                "method": "notifications/cancelled",
                "params": {"requestId": int() | str() as id_},
            }:
                visitor.withdraw(id_)
            case {"method": str()}:
                pass  # no other notification concerns us
            case _:
                problem = _error(None, _INVALID_REQUEST, "Send one JSON-RPC request.")
                return web.json_response(problem, status=400)
        return web.Response(status=202)


async def _answer_request(http: web.Request, visitor: Visitor, request: Json) -> web.StreamResponse:
    match request:
        case {"method": "tools/call", "params": {"name": str()}}:
            return await _stream_tool_call(http, visitor, request)
        case {"method": "tools/list"}:
            visitor.has_listed = True
            reply = _reply(request["id"], {"tools": list(map(_mcp_tool, visitor.tools))})
        case {"method": "initialize", "params": {"protocolVersion": wanted}}:
            reply = _reply(request["id"], _introduction(wanted))
        case {"method": "ping"}:
            reply = _reply(request["id"], {})
        case {"method": "tools/call" | "initialize"}:
            reply = _error(request["id"], _INVALID_PARAMS, "A required parameter is missing.")
        case _:
            reply = _error(request["id"], _METHOD_NOT_FOUND, "This server has only tools.")
    return web.json_response(reply)


async def _stream_tool_call(
    http: web.Request, visitor: Visitor, request: Json
) -> web.StreamResponse:
    """Runs a tool call, and keeps the connection alive until it can send the result."""
    params = request["params"]
    arguments = json.dumps(params.get("arguments") or {})
    tool_call = ToolCall(f"mcp_{secrets.token_hex(8)}", params["name"], arguments)
    stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    running = visitor.start(request["id"], tool_call)
    try:
        with suppress(ConnectionError):
            await stream.prepare(http)
            for count in itertools.count(1):
                await asyncio.wait([running], timeout=PROGRESS_SECONDS)
                if running.done():
                    break
                await stream.write(_sign_of_life(params, count))
            result = _mcp_result(_outcome(tool_call, running))
            await stream.write(_event(_reply(request["id"], result)))
    finally:
        running.cancel()  # if the agent has hung up, a late approval must not run the tool
    return stream


def _outcome(tool_call: ToolCall, ended: asyncio.Task[ToolResult]) -> ToolResult:
    if ended.cancelled():
        return ToolResult(tool_call.id, "The call was stopped.", failed=True)
    if error := ended.exception():
        log.error("the tool %s failed", tool_call.name, exc_info=error)
        return ToolResult(tool_call.id, "The tool failed. The bot's log says why.", failed=True)
    return ended.result()


def _introduction(wanted_revision: object) -> Json:
    return {
        "protocolVersion": wanted_revision if wanted_revision in _REVISIONS else _REVISIONS[0],
        "capabilities": {"tools": {}},
        "serverInfo": {"name": SERVER_NAME, "version": "1"},
    }


def _mcp_tool(tool: ToolListing) -> Json:
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.schema,
        "annotations": {"readOnlyHint": tool.only_reads},
        "_meta": {"anthropic/alwaysLoad": True},  # or Claude hides the tool behind a search
    }


def _mcp_result(result: ToolResult) -> Json:
    images = [
        {"type": "image", "data": image.base64, "mimeType": image.media_type}
        for image in result.images
    ]
    return {"content": [{"type": "text", "text": result.text}, *images], "isError": result.failed}


def _sign_of_life(params: Json, count: int) -> bytes:
    match params:
        case {"_meta": {"progressToken": token}}:
            progress = {"progressToken": token, "progress": count}
            return _event(
                {"jsonrpc": "2.0", "method": "notifications/progress", "params": progress}
            )
    return b": waiting\n\n"  # a comment, which keeps the connection from being taken for dead


def _reply(request_id: object, result: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "result": result}


def _error(request_id: object, code: int, message: str) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}


def _event(message: Json) -> bytes:
    return f"event: message\ndata: {json.dumps(message)}\n\n".encode()
