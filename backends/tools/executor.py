"""Runs tool calls: each is planned, put to `Authorize`, and only then performed."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from backends.text import clip, well_formed
from backends.toolbox import SuppliedTool, ToolListing, ToolOutput
from backends.tools.calls import MAX_OUTPUT, Image, ToolCall, ToolError, ToolResult
from backends.tools.catalog import BuiltInTool, as_object, offered_tools
from backends.tools.planner import ToolPlanner
from backends.types import (
    Authorize,
    BackendAdapterConfig,
    StreamCallback,
    ToolKind,
    ToolState,
    ToolStatus,
    TurnRequest,
)

_MAX_SHOWN_ARGUMENTS = 2_000  # characters


class ToolExecutor:
    """Runs the tool calls that an agent makes while it works on one prompt."""

    def __init__(
        self,
        config: BackendAdapterConfig,
        request: TurnRequest,
        on_event: StreamCallback,
        authorize: Authorize,
        *,
        built_in: Sequence[BuiltInTool] | None = None,
        subagent_calling: Callable[[str], str] = lambda tool_name: "",
    ) -> None:
        """Without `built_in`, it has all of our file and shell tools that the access allows.

        `subagent_calling` gives the task of the sub-agent that is calling a tool, if one is.
        """
        if built_in is None:
            built_in = offered_tools(request.access, config.allowed_tools)
        self.tools = listings(built_in, request.tools)
        self._built_in = {tool.name: tool for tool in built_in}
        self._supplied = {tool.listing.name: tool for tool in request.tools}
        self._planner = ToolPlanner(config, request, authorize)
        self._on_event = on_event
        self._authorize = authorize
        self._subagent_calling = subagent_calling
        self._unfinished: dict[str, ToolState] = {}  # by id

    def only_reads(self, tool_call: ToolCall) -> bool:
        tool = self._built_in.get(tool_call.name.lower())
        return tool is not None and tool.kind is ToolKind.READ

    async def run(self, tool_call: ToolCall) -> ToolResult:
        """Runs one tool call. A failure or a denial is returned as a result, for the model."""
        # The state is filled in step by step, so that a failure is reported with all that is known.
        state = ToolState(
            id=tool_call.id,
            name=tool_call.name,
            detail=clip(tool_call.arguments, _MAX_SHOWN_ARGUMENTS),
            by_subagent=self._subagent_calling(tool_call.name),
        )
        perform: Callable[[], Awaitable[str | Image | ToolOutput]]
        try:
            if supplied := self._supplied.get(tool_call.name):
                state = replace(state, name=supplied.full_name)
                arguments = as_object(tool_call.arguments)
                state = replace(state, detail=_readable(arguments))
                perform = partial(supplied.run, arguments)
            else:
                tool = self._built_in_tool(tool_call.name)
                state = replace(state, name=tool.title, kind=tool.kind)
                plan = await self._planner.plan(state, tool.parse(tool_call.arguments))
                state, perform = plan.state, plan.perform
            await self._report(state)
            await self._require_permission(state)
            output = await perform()
        # A NUL or half a surrogate pair in an argument raises ValueError.
        except (ToolError, OSError, ValueError) as error:
            await self._report(replace(state, status=ToolStatus.FAILED))
            return ToolResult(tool_call.id, _sendable(str(error)), failed=True)
        await self._report(replace(state, status=ToolStatus.DONE))
        return _result(tool_call, output)

    async def fail_if_unfinished(self, tool_call: ToolCall) -> None:
        """Reports the end of a tool call whose `run` was cancelled, or raised."""
        if state := self._unfinished.get(tool_call.id):
            await self._report(replace(state, status=ToolStatus.FAILED))

    async def _report(self, state: ToolState) -> None:
        if state.status is ToolStatus.RUNNING:
            self._unfinished[state.id] = state
        else:
            self._unfinished.pop(state.id, None)
        await self._on_event(state)

    def _built_in_tool(self, name: str) -> BuiltInTool:
        tool = self._built_in.get(name.lower())
        if tool is None:
            available = ", ".join(each.name for each in self.tools) or "none"
            raise ToolError(f"There is no tool `{name}` here. Available: {available}.")
        return tool

    async def _require_permission(self, state: ToolState) -> None:
        decision = await self._authorize(state)
        if not decision.allowed:
            raise ToolError(f"Permission denied. {decision.text}".strip())


def listings(
    built_in: Sequence[BuiltInTool], supplied: Sequence[SuppliedTool]
) -> tuple[ToolListing, ...]:
    return (*(tool.listing for tool in built_in), *(tool.listing for tool in supplied))


def _readable(arguments: object) -> str:
    """The arguments as a card shows them: in full, and with only invisible characters escaped."""
    text = json.dumps(arguments, ensure_ascii=False)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text)


def _result(tool_call: ToolCall, output: str | Image | ToolOutput) -> ToolResult:
    if isinstance(output, Image):
        return ToolResult(tool_call.id, "The image is attached.", images=(output,))
    if isinstance(output, ToolOutput):
        return ToolResult(tool_call.id, _sendable(output.text), images=output.images)
    return ToolResult(tool_call.id, _sendable(output))


def _sendable(output: str) -> str:
    return well_formed(clip(output, MAX_OUTPUT))
