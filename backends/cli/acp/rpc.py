"""JSON-RPC with an agent, over its standard input and output."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable

from backends.cli.records import Json, json_record
from backends.errors import CallError, classify
from backends.process.spawn import Process, lines
from backends.types import ErrorKind

# The protocol's own error codes. Some agents send an HTTP status in their place.
LOGIN_REQUIRED = -32000
RESOURCE_NOT_FOUND = -32002
METHOD_NOT_FOUND = -32601

# Is given each line that the agent prints, with the message in it: empty if there is none.
LineHandler = Callable[[bytes, Json], Awaitable[None]]
# Is given a request's method and parameters. Returns None for a method that we do not serve.
RequestServer = Callable[[str, Json], Awaitable[Json | None]]


class AgentError(CallError):
    """The agent answered a request with an error."""

    def __init__(self, message: str, kind: ErrorKind, code: int) -> None:
        super().__init__(message, kind)
        self.code = code

    @property
    def http_status(self) -> int | None:
        return _http_status(self.code)


class RpcChannel:
    """Sends our requests to one process, and hands on what the process sends.

    The `acp` library matches replies to requests. It is slow to import, so it is imported late.
    """

    def __init__(self, process: Process, on_line: LineHandler, serve: RequestServer) -> None:
        from acp.connection import Connection

        self._serve = serve
        self._connection = Connection(self._reply_to, _Transport(process, on_line))

    async def request(self, method: str, params: Json) -> Json:
        """Raises `AgentError` if the agent answers with an error."""
        from acp import RequestError

        try:
            reply = await self._connection.send_request(method, params)
        except RequestError as error:
            raise _agent_error(str(error), error.code, error.data) from error
        return reply if isinstance(reply, dict) else {}

    async def notify(self, method: str, params: Json) -> None:
        await self._connection.send_notification(method, params)

    async def close(self) -> None:
        await self._connection.close()

    async def _reply_to(self, method: str, params: Json | None, is_notification: bool) -> Json:
        from acp import RequestError

        reply = await self._serve(method, params or {})
        if reply is None:
            raise RequestError.method_not_found(method)
        return reply


class _Transport:
    """The process's pipes, in the shape that the `acp` library wants.

    Notifications never reach the library. They are handled here as they are read, so that the
    reply to a prompt cannot overtake the updates that came before it.
    """

    def __init__(self, process: Process, on_line: LineHandler) -> None:
        self._stdin = process.stdin
        self._lines = lines(process.stdout)
        self._on_line = on_line

    async def send(self, message: Json) -> None:
        self._stdin.write(json.dumps(message).encode() + b"\n")
        await self._stdin.drain()

    async def receive(self) -> Json | None:
        """The next message for the library, or None once the output has ended."""
        async for line in self._lines:
            message = json_record(line) or {}
            await self._on_line(line, message)
            if _is_request_or_reply(message) or message.get("method") == "$/cancel_request":
                return message
        return None

    async def close(self) -> None:
        """Does nothing, since the pipes belong to whoever started the process."""


def _is_request_or_reply(message: Json) -> bool:
    return "id" in message and any(key in message for key in ("method", "result", "error"))


def _agent_error(summary: str, code: int, data: object) -> AgentError:
    details = data
    if isinstance(data, dict):
        details = data.get("details") or data.get("message")
    message = f"{summary}\n{details or ''}".strip()
    if code == LOGIN_REQUIRED:
        return AgentError(message, ErrorKind.AUTH, code)
    return AgentError(message, classify(message, _http_status(code)), code)


def _http_status(code: object) -> int | None:
    """The protocol's own codes are negative, so a positive one is an HTTP status."""
    return code if isinstance(code, int) and code > 0 else None
