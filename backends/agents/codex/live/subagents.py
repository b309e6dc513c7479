"""The sub-agents that work during one turn. In Codex, each is a thread with turns of its own."""

from __future__ import annotations

from dataclasses import dataclass, field

from backends.agents.codex import records as wire
from backends.cli.records import Json, subagent
from backends.types import ToolState, ToolStatus


@dataclass
class Subagent:
    id: str
    task: str = field(default_factory=lambda: wire.task_title(None))
    parent: str = ""  # the thread that it reports to
    status: ToolStatus | None = None  # None: it has not worked in this turn
    last_words: str = ""
    reported: bool = False  # Codex has sent its parent the result of its present task

    def state(self) -> ToolState:
        return subagent(self.id, self.task, self.status or ToolStatus.RUNNING)


def threads_named(item: Json) -> list[str]:
    """The default model's items name one thread, and those of older models a list."""
    if thread_id := item.get("agentThreadId"):
        return [thread_id]
    return list(item.get("receiverThreadIds") or ())


class Subagents:
    def __init__(self, main_thread_id: str) -> None:
        self._main_thread_id = main_thread_id
        self._known: dict[str, Subagent] = {}

    def get(self, thread_id: str) -> Subagent:
        """A sub-agent's own records can come before the item that announces it."""
        return self._known.setdefault(thread_id, Subagent(thread_id))

    def task_of(self, thread_id: str) -> str:
        return "" if thread_id == self._main_thread_id else self.get(thread_id).task

    def working(self) -> list[Subagent]:
        return [each for each in self._known.values() if each.status is ToolStatus.RUNNING]

    def involved(self) -> list[str]:
        """The threads of all that have worked in this turn."""
        return [each.id for each in self._known.values() if each.status]

    def learn(self, sender: str, item: Json) -> list[Subagent]:
        """Take in an item that may be about sub-agents. Returns those that it is about."""
        named = [self.get(each) for each in threads_named(item) if each != self._main_thread_id]
        for agent in named:
            if path := item.get("agentPath"):
                agent.task = path.rpartition("/")[2].replace("_", " ")
            elif item.get("prompt"):
                agent.task = wire.task_title(item["prompt"])
            is_spawn = item.get("kind") == "started" or item.get("tool") == "spawnAgent"
            if is_spawn or not agent.parent:
                agent.parent = sender
            if is_spawn and agent.status is None:  # its first turn is about to start
                agent.status = ToolStatus.RUNNING
        return named
