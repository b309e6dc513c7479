"""Follows the tool calls of one ACP prompt through their updates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from backends.cli.acp.dialect import AcpDialect
from backends.cli.acp.signals import ServerToolStarted, SubagentEnded, SubagentStarted
from backends.cli.acp.subagents import AcpSubagents
from backends.cli.acp.tool_calls import as_server_tool, tool_state, with_update
from backends.cli.live.protocol import PromptCallbacks
from backends.cli.records import Json
from backends.toolbox import without_our_prefix
from backends.types import ToolState, ToolStatus


class ToolCallTracker:
    """Puts each tool call together from its updates, reports its changes, and counts steps."""

    def __init__(
        self, callbacks: PromptCallbacks, dialect: AcpDialect, on_new_tool_call: Callable[[], None]
    ) -> None:
        """`on_new_tool_call` hears only of the main agent's tool calls."""
        self.steps = 0  # how many of the main model's replies have called tools
        self.subagents = AcpSubagents(dialect)
        self._emit = callbacks.emit
        self._dialect = dialect
        self._on_new_tool_call = on_new_tool_call
        self._door = callbacks.context.door
        # All three are by the tool call's id.
        self._descriptions: dict[str, Json] = {}
        self._states: dict[str, ToolState] = {}
        self._server_tools: dict[str, ServerToolStarted] = {}

    @property
    def any_failed(self) -> bool:
        return any(state.status is ToolStatus.FAILED for state in self._states.values())

    def as_described(self, tool_call_id: str) -> Json:
        """All that the agent has said about a tool call, before the dialect's corrections."""
        return self._descriptions[tool_call_id]

    def uses_our_tool(self, tool_call_id: str) -> bool:
        return self._is_ours(self._states[tool_call_id])

    def note_server_tool(self, started: ServerToolStarted) -> None:
        self._server_tools[started.tool_call_id] = started

    async def track(self, update: Json) -> ToolState:
        """Takes in an update, and returns the state of the tool call that it is about."""
        tool_call_id = str(update["toolCallId"])
        is_new = tool_call_id not in self._descriptions
        described = with_update(self._descriptions.get(tool_call_id, {}), update)
        self._descriptions[tool_call_id] = described
        corrected = self._dialect.tool_call(described)
        if started := self._server_tools.get(tool_call_id):
            corrected = as_server_tool(corrected, started.server, started.tool)
        state = self.subagents.annotate(tool_state(corrected), corrected)
        if not self._is_ours(state):
            state = replace(state, name=without_our_prefix(state.name))
        if state.status is not ToolStatus.RUNNING:
            self._server_tools.pop(tool_call_id, None)  # a later tool call may have the same id

        if is_new and not state.by_subagent:
            self._on_new_tool_call()
            # Tool calls that overlap came from one reply of the model, so they are one step.
            if not any(_holds_up_the_model(other) for other in self._states.values()):
                self.steps += 1
        if state != self._states.get(tool_call_id):
            self._states[tool_call_id] = state
            if not self._dialect.is_unnamed(corrected):
                await self._emit(state)
        return state

    async def track_subagent(self, signal: SubagentStarted | SubagentEnded) -> None:
        """Shows a sub-agent's start or end on the tool call that started it."""
        if tool_call_id := self.subagents.record(signal):
            await self.track({"toolCallId": tool_call_id})

    def _is_ours(self, state: ToolState) -> bool:
        """Whether the tool call goes to our MCP server.

        An agent that has never listed our tools may be using another server of the same name.
        """
        door = self._door
        return door is not None and door.visitor.has_listed and door.leads_to(state)


def _holds_up_the_model(state: ToolState) -> bool:
    """Whether the main model waits for this tool call. A sub-agent may work in the background."""
    if state.starts_subagent or state.by_subagent:
        return False
    return state.status is ToolStatus.RUNNING
