"""The sub-agents that work during one call. In Codex, each is a thread with turns of its own."""

from __future__ import annotations

from dataclasses import dataclass

from backends.agents.codex.items import SUBAGENT_ENDINGS, UNTITLED_TASK, task_title
from backends.cli.records import Json
from backends.cli.tool_states import subagent_state
from backends.types import ToolState, ToolStatus


@dataclass
class SubagentThread:
    id: str
    task: str = UNTITLED_TASK
    parent_id: str = ""  # of the thread that it reports to
    status: ToolStatus | None = None  # None: it has not worked during this call
    last_message: str = ""
    has_reported: bool = False  # Codex has sent its parent the result of its present task

    @property
    def is_working(self) -> bool:
        return self.status is ToolStatus.RUNNING

    def begin_task(self) -> None:
        self.status = ToolStatus.RUNNING
        self.last_message = ""
        self.has_reported = False

    def tool_state(self) -> ToolState:
        """People see a sub-agent as a tool call that runs for as long as it works."""
        return subagent_state(self.id, self.task, self.status or ToolStatus.RUNNING)


class SubagentThreads:
    """The sub-agents, at any depth, that one call has heard of."""

    def __init__(self, main_thread_id: str) -> None:
        self._main_thread_id = main_thread_id
        self._by_id: dict[str, SubagentThread] = {}

    def get(self, thread_id: str) -> SubagentThread:
        """The sub-agent, which is added if unknown: its messages can precede its announcement."""
        return self._by_id.setdefault(thread_id, SubagentThread(thread_id))

    def task_of(self, thread_id: str) -> str:
        """The task of a sub-agent's thread. Empty for the main thread."""
        return "" if thread_id == self._main_thread_id else self.get(thread_id).task

    def any_working(self) -> bool:
        return any(agent.is_working for agent in self._by_id.values())

    def ids_that_worked(self) -> list[str]:
        return [agent.id for agent in self._by_id.values() if agent.status is not None]

    def update_from(self, item: Json, sender_id: str) -> list[SubagentThread]:
        """Takes in what an item of the sender's thread says of sub-agents, and returns those."""
        agents = [
            self.get(thread_id)
            for thread_id in threads_named_in(item)
            if thread_id != self._main_thread_id
        ]
        is_spawn = item.get("kind") == "started" or item.get("tool") == "spawnAgent"
        for agent in agents:
            if path := item.get("agentPath"):
                agent.task = path.rpartition("/")[2].replace("_", " ")
            elif prompt := item.get("prompt"):
                agent.task = task_title(prompt)
            if is_spawn or not agent.parent_id:
                agent.parent_id = sender_id
            if is_spawn and agent.status is None:  # its first turn is about to start
                agent.status = ToolStatus.RUNNING
        return agents


def threads_named_in(item: Json) -> list[str]:
    """The threads that an item is about. The default model names one, and older ones a list."""
    if thread_id := item.get("agentThreadId"):
        return [thread_id]
    return list(item.get("receiverThreadIds") or ())


def reports_end_of(item: Json, thread_id: str) -> bool:
    """Whether the item tells a parent that this sub-agent has ended."""
    states = item.get("agentsStates") or {}
    status = states.get(thread_id, {}).get("status")
    return item.get("kind") == "completed" or status in SUBAGENT_ENDINGS
