"""The door through which a CLI gets our tools: one MCP server, and a token for each session."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from cachetools import LRUCache

from backends.toolbox import OUR_TOOLS_PREFIX, ToolListing
from backends.tools.catalog import BuiltInTool, offered_tools
from backends.tools.executor import ToolExecutor, listings
from backends.tools.visitor import Visitor
from backends.types import (
    Authorize,
    BackendAdapterConfig,
    Decision,
    Event,
    PermissionOption,
    Question,
    StreamCallback,
    ToolState,
    TurnRequest,
)

URL_VARIABLE = "THREADHAND_DOOR_URL"
TOKEN_VARIABLE = "THREADHAND_DOOR_PASS"
CALL_SECONDS = 7 * 24 * 60 * 60  # how long a CLI must wait for a tool, whose card may be open
_MAX_VISITORS = 2_000  # a session that is forgotten is opened again at its next call


@dataclass(frozen=True)
class DoorPass:
    """What a CLI must be told. It stays equal for a session, for as long as its tools do."""

    port: int
    token: str = field(repr=False)
    tool_names: tuple[str, ...]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/mcp"

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": _authorization(self.token)}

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
        self._visitors: LRUCache[str, Visitor] = LRUCache(_MAX_VISITORS)  # by Authorization header
        self._tokens: LRUCache[str, str] = LRUCache(_MAX_VISITORS)  # by session id
        self._opening = asyncio.Lock()
        self._while_open = AsyncExitStack()
        self._port = 0  # until it is open

    async def pass_for(self, request: TurnRequest) -> DoorPass | None:
        """None if the call has no tools to be offered."""
        tools = listings(self._built_in_tools(request), request.tools)
        if not tools:
            return None
        await self._open()
        visitor = self._visitor_for(request.session_id, tools)
        return DoorPass(self._port, visitor.token, tuple(tool.name for tool in tools))

    def note_session(self, door_pass: DoorPass | None, session_id: str | None) -> None:
        """Its next call gets the same pass, and so can use the same process."""
        if door_pass and session_id:
            self._tokens[session_id] = door_pass.token

    @asynccontextmanager
    async def during_prompt(
        self, door_pass: DoorPass | None, request: TurnRequest, callers: Callbacks
    ) -> AsyncIterator[Callbacks]:
        """Lets tools run, and yields the callbacks for the CLI.

        The door reports each of its tool calls, and asks about it. So whatever the CLI says or
        asks about the same tool call does not reach the caller.
        """
        if door_pass is None:
            yield callers
            return

        async def on_event(event: Event) -> None:
            if not door_pass.leads_to(event):
                await callers.on_event(event)

        async def authorize(subject: ToolState | Question) -> Decision:
            if door_pass.leads_to(subject):
                return Decision(PermissionOption.ALLOW)
            return await callers.authorize(subject)

        built_in = self._built_in_tools(request)
        executor = ToolExecutor(
            self._config, request, callers.on_event, callers.authorize, built_in=built_in
        )
        async with self._visitors[_authorization(door_pass.token)].during_prompt(executor):
            yield Callbacks(on_event, authorize)

    async def close(self) -> None:
        self._port = 0
        await self._while_open.aclose()

    def _built_in_tools(self, request: TurnRequest) -> tuple[BuiltInTool, ...]:
        if not self._offers_built_in_tools:
            return ()
        return offered_tools(request.access, self._config.allowed_tools)

    def _visitor_for(self, session_id: str | None, tools: tuple[ToolListing, ...]) -> Visitor:
        visitor = self._visitors.get(_authorization(self._tokens.get(session_id or "", "")))
        if visitor is None or visitor.tools != tools:
            visitor = Visitor(tools)
            self._visitors[_authorization(visitor.token)] = visitor
        return visitor

    async def _open(self) -> None:
        async with self._opening:
            if self._port:
                return
            # It is slow to import, and other calls may be running.
            await asyncio.to_thread(importlib.import_module, "backends.tools.mcp")
            from backends.tools.mcp import serve_tools

            self._port = await self._while_open.enter_async_context(serve_tools(self._visitors.get))


def no_proxy_for_door(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that keep a CLI from asking a proxy for our port on loopback."""
    inherited = env.get("NO_PROXY") or env.get("no_proxy")
    if inherited == "*":  # as one entry of several, some programs ignore it
        return {}
    hosts = f"{inherited},127.0.0.1" if inherited else "127.0.0.1"
    return {"NO_PROXY": hosts, "no_proxy": hosts}


def _authorization(token: str) -> str:
    return f"Bearer {token}"
