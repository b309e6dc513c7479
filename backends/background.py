"""Commands that an agent leaves running when its call is over.

The code calls such a command a *background task*, as Claude Code does. It has nothing to do with a
`!task`, with an asyncio task, or with the task that a sub-agent is given.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol, runtime_checkable

MAX_TASK_HOURS = 6


class TaskState(StrEnum):
    RUNNING = "running"
    ENDED = "ended"  # by itself, and the agent has not been told
    HEARD = "heard"  # the agent learnt of its end during a call, or ended it itself
    CUT_SHORT = "cut short"  # by us, or with the agent's process


@dataclass(frozen=True, kw_only=True)
class BackgroundTask:
    session_id: str
    id: str  # unique within the session
    command: str = ""
    state: TaskState = TaskState.RUNNING
    ending: str = ""  # completes "The command …", as in "ended with exit code 1"
    output: str = ""  # the last part of what it printed, if the state is ENDED

    @property
    def key(self) -> str:
        return f"{self.session_id}:{self.id}"


@runtime_checkable
class FollowsTasks(Protocol):
    """An adapter whose agent reports the end of a command that it left running.

    It lists no tasks unless `BackendAdapterConfig.follows_tasks` is set.
    """

    def background_tasks(self) -> Sequence[BackgroundTask]:
        """The running tasks and the latest finished ones, in the order of their last change."""

    async def drop_tasks(self, keys: Collection[str]) -> None:
        """Forget the tasks with these keys, and end any of them that is still running."""
