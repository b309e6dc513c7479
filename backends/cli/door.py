"""The door through which a CLI gets our tools: one MCP server, and a token for each session.

`backends.tools` is imported only once a call has a tool to offer, since it loads pydantic.
"""

from __future__ import annotations

import asyncio
import importlib
import re
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from cachetools import LRUCache

from backends.errors import CallError
from backends.toolbox import OUR_TOOLS_PREFIX, ToolListing
from backends.types import (
    Authorize,
    BackendAdapterConfig,
    Decision,
    ErrorKind,
    Event,
    PermissionOption,
    Question,
    StreamCallback,
    ToolState,
    ToolStatus,
    TurnRequest,
)

if TYPE_CHECKING:
    from backends.tools.catalog import BuiltInTool
    from backends.tools.mcp import ToolServer
    from backends.tools.visitor import Visitor

URL_VARIABLE = "THREADHAND_DOOR_URL"
TOKEN_VARIABLE = "THREADHAND_DOOR_PASS"
CALL_SECONDS = 7 * 24 * 60 * 60  # how long a CLI must wait for a tool, whose card may be open
MAX_SESSIONS = 2_000  # a session whose pass is forgotten is opened again at its next call
_TOKEN_PREFIX = "threadhand-pass-"
_TOKEN = re.compile(rf"{_TOKEN_PREFIX}[0-9a-f]+")


@dataclass(frozen=True)
class DoorPass:
    """What a CLI must be told. It stays equal for a session, for as long as its tools do."""

    port: int
    token: str = field(repr=False)
    visitor: Visitor = field(repr=False)

    @property
    def tool_names(self) -> tuple[str, ...]:
        return tuple(tool.name for tool in self.visitor.tools)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/mcp"

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}

    @property
    def variables(self) -> dict[str, str]:
        """For a process that serves one session, and whose settings can name variables."""
        return {URL_VARIABLE: self.url, TOKEN_VARIABLE: self.token}

    def leads_to(self, subject: Event | Question) -> bool:
        """Whether it is the CLI's own word of a call to one of these tools."""
        if not (isinstance(subject, ToolState) and subject.name.startswith(OUR_TOOLS_PREFIX)):
            return False
        return subject.name.removeprefix(OUR_TOOLS_PREFIX) in self.tool_names


@dataclass(frozen=True)
class Callbacks:
    on_event: StreamCallback
    authorize: Authorize


class Door:
    """An adapter has one. Its server starts when a call first has a tool to offer."""

    def __init__(self, config: BackendAdapterConfig, *, offers_built_in_tools: bool) -> None:
        self._config = config
        self._offers_built_in_tools = offers_built_in_tools
        # A token is good for as long as anything holds its pass, as a call under way does.
        self._visitors: WeakValueDictionary[str, Visitor] = WeakValueDictionary()  # by token
        self._passes: LRUCache[str, DoorPass] = LRUCache(MAX_SESSIONS)  # by session id
        self._opening = asyncio.Lock()
        self._server: ToolServer | None = None
        self._port = 0

    async def pass_for(self, request: TurnRequest) -> DoorPass | None:
        """None if the call has no tools to be offered. Raises `CallError` if it cannot listen."""
        earlier = self._passes.get(request.session_id or "")
        if request.compact and earlier:  # it needs no tools, and no new process either
            return earlier
        if not (request.tools or self._offers_built_in_tools):
            return None
        await self._open()
        from backends.tools.executor import listings

        tools = listings(self._built_in_tools(request), request.tools)
        if earlier and earlier.visitor.tools == tools:
            return earlier
        return self._new_pass(tools) if tools else None

    def note_session(self, door_pass: DoorPass | None, session_id: str | None) -> None:
        """Its next call gets the same pass, and so can use the same process."""
        if door_pass and session_id:
            self._passes[session_id] = door_pass
        elif session_id:
            self._passes.pop(session_id, None)

    @asynccontextmanager
    async def during_prompt(
        self, door_pass: DoorPass | None, request: TurnRequest, callers: Callbacks
    ) -> AsyncIterator[Callbacks]:
        """Lets tools run, and yields the callbacks for the CLI."""
        if door_pass is None:
            yield callers
            return
        from backends.tools.executor import ToolExecutor

        cli_calls = _CliCalls(door_pass, callers)
        executor = ToolExecutor(
            self._config,
            request,
            callers.on_event,
            callers.authorize,
            built_in=self._built_in_tools(request),
            subagent_calling=cli_calls.subagent_calling,
        )
        async with door_pass.visitor.during_prompt(executor):
            yield Callbacks(cli_calls.on_event, cli_calls.authorize)

    async def close(self) -> None:
        self._passes.clear()
        async with self._opening:
            server, self._server = self._server, None
        if server:
            await server.close()

    def _built_in_tools(self, request: TurnRequest) -> tuple[BuiltInTool, ...]:
        from backends.tools.catalog import offered_tools

        if not self._offers_built_in_tools:
            return ()
        return offered_tools(request.access, self._config.allowed_tools)

    def _new_pass(self, tools: tuple[ToolListing, ...]) -> DoorPass:
        from backends.tools.visitor import Visitor

        door_pass = DoorPass(self._port, _TOKEN_PREFIX + secrets.token_hex(32), Visitor(tools))
        self._visitors[door_pass.token] = door_pass.visitor
        return door_pass

    async def _open(self) -> None:
        async with self._opening:
            if self._server:
                return
            await asyncio.to_thread(importlib.import_module, "backends.tools.mcp")
            from backends.tools.mcp import ToolServer

            server = ToolServer(self._visitors.get)
            try:
                self._port = await server.start()
            except OSError as error:
                problem = f"The bot could not listen on 127.0.0.1 to offer its tools: {error}"
                raise CallError(problem, ErrorKind.FAILED) from error
            self._server = server


class _CliCalls:
    """Keeps from the caller what a CLI says or asks about a call to one of our tools.

    The door itself reports that tool call, and asks about it.
    """

    def __init__(self, door_pass: DoorPass, callers: Callbacks) -> None:
        self._pass = door_pass
        self._callers = callers
        self._running: dict[str, ToolState] = {}  # by the CLI's id

    async def on_event(self, event: Event) -> None:
        if not (isinstance(event, ToolState) and self._pass.leads_to(event)):
            await self._callers.on_event(event)
        elif event.status is ToolStatus.RUNNING:
            self._running[event.id] = event
        else:
            self._running.pop(event.id, None)

    async def authorize(self, subject: ToolState | Question) -> Decision:
        if self._pass.leads_to(subject):
            return Decision(PermissionOption.ALLOW)
        return await self._callers.authorize(subject)

    def subagent_calling(self, tool_name: str) -> str:
        """The task of the sub-agent that is calling the tool. Empty unless that is certain."""
        name = OUR_TOOLS_PREFIX + tool_name
        tasks = {state.by_subagent for state in self._running.values() if state.name == name}
        return tasks.pop() if len(tasks) == 1 else ""


def no_proxy_for_door(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that keep a CLI from asking a proxy for our port on loopback."""
    inherited = env.get("NO_PROXY") or env.get("no_proxy")
    if inherited == "*":  # as one entry of several, some programs ignore it
        return {}
    hosts = f"{inherited},127.0.0.1" if inherited else "127.0.0.1"
    return {"NO_PROXY": hosts, "no_proxy": hosts}


def without_tokens(log: str) -> str:
    """An agent can print the variables and files in which its CLI was given a token."""
    return _TOKEN.sub("[the door's token]", log)
