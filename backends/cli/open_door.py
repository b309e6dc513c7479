"""The door while its server listens. It makes passes, and runs the tools of each prompt."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from backends.cli.door import Callbacks, DoorPass, new_token
from backends.cli.door_server import ToolServer
from backends.cli.door_visitor import Visitor
from backends.toolbox import OUR_TOOLS_PREFIX, ToolListing
from backends.tools.catalog import BuiltInTool, offered_tools
from backends.tools.executor import ToolExecutor, listings
from backends.types import (
    BackendAdapterConfig,
    Decision,
    Event,
    PermissionOption,
    Question,
    ToolState,
    ToolStatus,
    TurnRequest,
)


class OpenDoor:
    def __init__(self, config: BackendAdapterConfig, offers_built_in_tools: bool) -> None:
        self._config = config
        self._offers_built_in_tools = offers_built_in_tools
        # A token stays valid for as long as its pass is referred to, such as by a call under way.
        self._visitors: WeakValueDictionary[str, Visitor] = WeakValueDictionary()  # by token
        self._server = ToolServer(self._visitors.get)
        self._port = 0

    async def listen(self) -> None:
        self._port = await self._server.start()

    async def close(self) -> None:
        await self._server.close()

    def tools_for(self, request: TurnRequest) -> tuple[ToolListing, ...]:
        return listings(self._built_in_tools(request), request.tools)

    def new_pass(self, tools: tuple[ToolListing, ...]) -> DoorPass:
        door_pass = DoorPass(self._port, new_token(), Visitor(tools))
        self._visitors[door_pass.token] = door_pass.visitor
        return door_pass

    @asynccontextmanager
    async def during_prompt(
        self, door_pass: DoorPass, request: TurnRequest, callers: Callbacks
    ) -> AsyncIterator[Callbacks]:
        """Lets the pass's tools run, and yields the callbacks to give the CLI."""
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

    def _built_in_tools(self, request: TurnRequest) -> tuple[BuiltInTool, ...]:
        if not self._offers_built_in_tools:
            return ()
        return offered_tools(request.access, self._config.allowed_tools)


class _CliCalls:
    """Filters out a CLI's own events and requests about calls to our tools.

    The door reports each such tool call and asks about it, so the caller would get it twice.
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
