"""Runs tool calls: each is planned, put to `Authorize`, and only then performed."""

from __future__ import annotations

from dataclasses import replace

from backends.text import clip, well_formed
from backends.tools.calls import MAX_OUTPUT, Image, ToolCall, ToolError, ToolResult
from backends.tools.catalog import Tool, offered_tools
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
    ) -> None:
        self.tools = offered_tools(request.access, config.allowed_tools)
        self._tools_by_name = {tool.name: tool for tool in self.tools}
        self._planner = ToolPlanner(config, request, authorize)
        self._on_event = on_event
        self._authorize = authorize

    def only_reads(self, tool_call: ToolCall) -> bool:
        tool = self._tools_by_name.get(tool_call.name.lower())
        return tool is not None and tool.kind is ToolKind.READ

    async def run(self, tool_call: ToolCall) -> ToolResult:
        """A tool call that fails or is denied gives a result like any other."""
        # The state is filled in step by step, so that a failure is reported with all that is known.
        state = ToolState(
            id=tool_call.id,
            name=tool_call.name,
            detail=clip(tool_call.arguments, _MAX_SHOWN_ARGUMENTS),
        )
        try:
            tool = self._offered_tool(tool_call.name)
            state = replace(state, name=tool.title, kind=tool.kind)
            plan = await self._planner.plan(state, tool.parse(tool_call.arguments))
            state = plan.state
            await self._on_event(state)
            await self._require_permission(state)
            output = await plan.perform()
        # A NUL or half a surrogate pair in an argument raises ValueError.
        except (ToolError, OSError, ValueError) as error:
            await self._on_event(replace(state, status=ToolStatus.FAILED))
            return ToolResult(tool_call.id, _sendable(str(error)), failed=True)
        await self._on_event(replace(state, status=ToolStatus.DONE))
        if isinstance(output, Image):
            return ToolResult(tool_call.id, "The image is attached.", images=(output,))
        return ToolResult(tool_call.id, _sendable(output))

    def _offered_tool(self, name: str) -> Tool:
        tool = self._tools_by_name.get(name.lower())
        if tool is None:
            available = ", ".join(self._tools_by_name) or "none"
            raise ToolError(f"There is no tool `{name}` here. Available: {available}.")
        return tool

    async def _require_permission(self, state: ToolState) -> None:
        decision = await self._authorize(state)
        if not decision.allowed:
            raise ToolError(f"Permission denied. {decision.text}".strip())


def _sendable(output: str) -> str:
    return well_formed(clip(output, MAX_OUTPUT))
