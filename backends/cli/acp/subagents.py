"""The sub-agents of one ACP prompt: which tool calls start them, and which are theirs."""

from __future__ import annotations

from dataclasses import replace

from backends.cli.acp.dialect import AcpDialect
from backends.cli.acp.signals import SubagentEnded, SubagentStarted
from backends.cli.records import Json
from backends.cli.tool_states import UNNAMED_TASK, subagent_state
from backends.types import ToolState, ToolStatus


class AcpSubagents:
    """Knows each sub-agent by its "starter": the id of the tool call that started it."""

    def __init__(self, dialect: AcpDialect) -> None:
        self._dialect = dialect
        self._starter_by_agent_id: dict[str, str] = {}
        self._task_by_starter: dict[str, str] = {}
        # The starter of a sub-agent that works in the background ends at once. So where signals
        # tell us the sub-agent's own status, that is shown instead.
        self._status_by_starter: dict[str, ToolStatus] = {}
        self._maker_by_tool_call: dict[str, str] = {}  # as `AcpDialect.made_by` names it

    @property
    def any_started(self) -> bool:
        """Whether a signal has told of a sub-agent's start."""
        return bool(self._starter_by_agent_id)

    def record(self, signal: SubagentStarted | SubagentEnded) -> str | None:
        """Notes a sub-agent's start or end. Returns its starter, if we know that."""
        if isinstance(signal, SubagentStarted):
            self._starter_by_agent_id[signal.agent_id] = signal.tool_call_id
            self._task_by_starter[signal.tool_call_id] = signal.task or UNNAMED_TASK
            self._status_by_starter[signal.tool_call_id] = ToolStatus.RUNNING
            return signal.tool_call_id
        starter = self._starter_by_agent_id.get(signal.agent_id)
        if starter:
            status = ToolStatus.DONE if signal.succeeded else ToolStatus.FAILED
            self._status_by_starter[starter] = status
        return starter

    def annotate(self, state: ToolState, tool_call: Json) -> ToolState:
        """The state, marked if the tool call starts a sub-agent or is made by one."""
        state = self._mark_starter(state, tool_call)
        return self._mark_maker(state, tool_call)

    def _mark_starter(self, state: ToolState, tool_call: Json) -> ToolState:
        task = self._dialect.subagent_task(tool_call)
        if task is not None:
            self._task_by_starter[state.id] = task or UNNAMED_TASK
        elif state.id not in self._status_by_starter:
            # Arguments that came later can show that it does more than start a sub-agent.
            self._task_by_starter.pop(state.id, None)
        if state.id not in self._task_by_starter:
            return state
        status = self._status_by_starter.get(state.id, state.status)
        return subagent_state(state.id, self._task_by_starter[state.id], status)

    def _mark_maker(self, state: ToolState, tool_call: Json) -> ToolState:
        maker = self._dialect.made_by(tool_call) or self._maker_by_tool_call.get(state.id)
        if not maker:
            return state
        self._maker_by_tool_call[state.id] = maker  # not every update repeats it
        starter = self._starter_by_agent_id.get(maker, maker)  # it may be a starter already
        return replace(state, by_subagent=self._task_by_starter.get(starter, UNNAMED_TASK))
