"""The Agent Client Protocol: one process, and the routing of its messages to sessions."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module

from backends.cli.acp.dialect import AcpDialect
from backends.cli.acp.login import log_in, login_error, unattended_logins
from backends.cli.acp.prompt import CANCELLED, AcpPrompt
from backends.cli.acp.session import LOGIN_REQUIRED, AcpSession, AgentError
from backends.cli.live.protocol import Connection, StartedProcess
from backends.cli.records import Json, json_record
from backends.cli.spec import LaunchContext
from backends.errors import BAD_JSON_ERRORS, CallError, classify
from backends.process.spawn import lines
from backends.types import ErrorKind

PROTOCOL_VERSION = 1
HANDSHAKE_SECONDS = 120
COMMANDS_SECONDS = 3  # they are advertised just after a session opens, if at all


def connector(
    dialect_for: Callable[[str], AcpDialect], meta: Json | None = None
) -> Callable[[StartedProcess], Awaitable[Connection]]:
    """`dialect_for` is given the name that the agent reports. `meta` asks for its extensions."""

    async def connect(link: StartedProcess) -> Connection:
        await asyncio.to_thread(import_module, "acp")  # slow, and the agent is starting anyway
        connection = AcpConnection(link)
        try:
            await connection.greet(dialect_for, meta or {})
        except BaseException:
            await connection.close()
            raise
        return connection

    return connect


class AcpConnection:
    def __init__(self, link: StartedProcess) -> None:
        from acp.connection import Connection as Peer

        self.link = link
        self.dialect = AcpDialect()
        self.capabilities: Json = {}
        self.turns: dict[str, AcpPrompt] = {}  # by session
        # What we once said in each session that is being loaded. The rest of a replay is dropped.
        self.replays: dict[str, list[str]] = {}
        self._logins: list[Json] = []
        self._commands: dict[str, asyncio.Future[list[Json]]] = {}  # advertised, by session
        self._sessions: set[AcpSession] = set()
        self._peer = Peer(self._serve, _Wire(link, self._hear))

    async def greet(self, dialect_for: Callable[[str], AcpDialect], meta: Json) -> None:
        # We offer no files and no terminal: agents run their own tools, and ask first.
        offer = {"elicitation": {"form": {}}, "_meta": meta}
        hello = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": offer}
        try:
            reply = await asyncio.wait_for(self.call("initialize", hello), HANDSHAKE_SECONDS)
        except TimeoutError:
            silent = "The agent did not answer. Check that its command starts an ACP server."
            raise CallError(silent, ErrorKind.UNAVAILABLE) from None
        if (version := reply.get("protocolVersion")) != PROTOCOL_VERSION:
            other = f"The agent speaks version {version} of ACP, and we speak {PROTOCOL_VERSION}."
            raise CallError(other, ErrorKind.FAILED)
        self.capabilities = reply.get("agentCapabilities") or {}
        self._logins = reply.get("authMethods") or []
        self.dialect = dialect_for(str((reply.get("agentInfo") or {}).get("name", "")))

    def can(self, group: str, feature: str) -> bool:
        return (self.capabilities.get(group) or {}).get(feature) not in (None, False)

    async def open(self, context: LaunchContext) -> AcpSession:
        session = AcpSession(self, context, self._sessions)
        try:
            await session.start()
        except BaseException:
            await session.release()
            raise
        return session

    async def close(self) -> None:
        await self._peer.close()
        await asyncio.gather(*(session.release() for session in list(self._sessions)))

    async def call(self, method: str, params: Json) -> Json:
        from acp import RequestError

        try:
            reply = await self._peer.send_request(method, params)
        except RequestError as error:
            data = error.data if isinstance(error.data, dict) else {"details": error.data}
            message = f"{error}\n{data.get('details') or data.get('message') or ''}".strip()
            status = error.code if isinstance(error.code, int) and error.code > 0 else None
            kind = ErrorKind.AUTH if error.code == LOGIN_REQUIRED else classify(message, status)
            raise AgentError(message, kind, error.code) from error
        return reply if isinstance(reply, dict) else {}

    async def call_logged_in(self, method: str, params: Json) -> Json:
        """Logs in only when asked to, since that can replace a login that the agent has."""
        try:
            return await self.call(method, params)
        except AgentError as error:
            if error.code != LOGIN_REQUIRED:
                raise
            method_ids = self.dialect.logins
            if method_ids is None:
                method_ids = unattended_logins(self._logins, self.link.context.env)
            if (reasons := await log_in(self.call, method_ids)) is not None:
                raise login_error(str(error), reasons, self._logins) from error
        return await self.call(method, params)

    async def notify(self, method: str, params: Json) -> None:
        await self._peer.send_notification(method, params)

    async def commands(self, session_id: str) -> list[str]:
        advertised = self._commands.setdefault(session_id, asyncio.Future())
        await asyncio.wait([advertised], timeout=COMMANDS_SECONDS)
        return [each["name"] for each in advertised.result()] if advertised.done() else []

    def forget_commands(self, session_id: str) -> None:
        self._commands.pop(session_id, None)

    def _turn(self, params: Json) -> AcpPrompt | None:
        if "sessionId" not in params and len(self.turns) == 1:  # some extensions name none
            return next(iter(self.turns.values()))
        return self.turns.get(str(params.get("sessionId")))

    async def _hear(self, line: bytes, message: Json) -> None:
        params = message.get("params")
        params = params if isinstance(params, dict) else {}
        if turn := self._turn(params):
            turn.log(line)
            if "method" in message and "id" not in message:
                with suppress(*BAD_JSON_ERRORS):
                    await turn.notified(message["method"], params)
        self._remember(str(params.get("sessionId")), params.get("update"))

    def _remember(self, session_id: str, update: object) -> None:
        """What comes between turns, and a later one needs."""
        match update:
            case {"sessionUpdate": "user_message_chunk", "content": {"text": str(text)}}:
                self.replays.get(session_id, []).append(text)
            case {"availableCommands": list(commands)}:
                advertised = self._commands.get(session_id)
                if advertised is None or advertised.done():
                    advertised = self._commands[session_id] = asyncio.Future()
                advertised.set_result(commands)

    async def _serve(self, method: str, params: Json | None, is_notification: bool) -> Json:
        from acp import RequestError

        turn = self._turn(params or {})
        reply = await turn.requested(method, params or {}) if turn else None
        if reply is None and method != "session/request_permission":
            raise RequestError.method_not_found(method)
        return reply or CANCELLED


class _Wire:
    """Handles notifications as they are read, so that a reply never overtakes them."""

    def __init__(
        self, link: StartedProcess, hear: Callable[[bytes, Json], Awaitable[None]]
    ) -> None:
        self._stdin, self._lines, self._hear = link.process.stdin, lines(link.process.stdout), hear

    async def send(self, message: Json) -> None:
        self._stdin.write(json.dumps(message).encode() + b"\n")
        await self._stdin.drain()

    async def receive(self) -> Json | None:
        async for line in self._lines:
            message = json_record(line) or {}
            await self._hear(line, message)
            if "id" in message and message.keys() & {"method", "result", "error"}:
                return message
            if message.get("method") == "$/cancel_request":
                return message
        return None

    async def close(self) -> None:
        """The pipes belong to the pool."""
