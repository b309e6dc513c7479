"""The sub-agents of one ACP turn: which calls start them, and which calls are theirs."""

from __future__ import annotations

from dataclasses import replace

from backends.cli.acp.dialect import AcpDialect
from backends.cli.acp.signals import SubagentEnded, SubagentStarted
from backends.cli.records import Json, subagent
from backends.types import ToolState, ToolStatus

UNNAMED_TASK = "a task"


class AcpSubagents:
    def __init__(self, dialect: AcpDialect) -> None:
        self._dialect = dialect
        self._tasks: dict[str, str] = {}  # by the call that started each one
        self._calls: dict[str, str] = {}  # those calls, by the agent's own id for the sub-agent
        self._makers: dict[str, str] = {}  # the sub-agent that makes each call
        # The call of one that works in the background ends at once, so this counts instead.
        self._statuses: dict[str, ToolStatus] = {}

    @property
    def any_started(self) -> bool:
        return bool(self._calls)

    def hear(self, news: SubagentStarted | SubagentEnded) -> str | None:
        """Returns the call that the news is about, if we know it."""
        if isinstance(news, SubagentStarted):
            self._calls[news.agent_id] = news.call_id
            self._tasks[news.call_id] = news.task or UNNAMED_TASK
            self._statuses[news.call_id] = ToolStatus.RUNNING
        elif call_id := self._calls.get(news.agent_id):
            self._statuses[call_id] = ToolStatus.DONE if news.succeeded else ToolStatus.FAILED
        return self._calls.get(news.agent_id)

    def mark(self, state: ToolState, call: Json) -> ToolState:
        """The state, with what is known of its part in a sub-agent's work."""
        if (task := self._dialect.subagent_task(call)) is not None:
            self._tasks[state.id] = task or UNNAMED_TASK
        elif state.id not in self._statuses:  # its later arguments may make it something more
            self._tasks.pop(state.id, None)
        if state.id in self._tasks:
            status = self._statuses.get(state.id, state.status)
            state = subagent(state.id, self._tasks[state.id], status)
        if maker := self._dialect.made_by(call) or self._makers.get(state.id):
            self._makers[state.id] = maker  # not every update repeats it
            task = self._tasks.get(self._calls.get(maker, maker), UNNAMED_TASK)
            state = replace(state, by_subagent=task)
        return state
