"""The commands that one backend's agents have left running, and the limits on them.

A *task* here is always a `BackgroundTask`.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Container, Iterable
from dataclasses import dataclass, replace

from backends.background import MAX_TASK_HOURS, BackgroundTask, TaskState

log = logging.getLogger(__name__)

MAX_TASK_SECONDS = MAX_TASK_HOURS * 3_600
MAX_TASKS_OF_SESSION = 10
MAX_SESSIONS_WITH_TASKS = 16  # each may keep a process alive
_MAX_FINISHED = 500
_MAX_OUTPUT_CHARS = 8_000
_STOP_SECONDS = 2

# Why a task was cut short. Each completes "The command was ended, because …".
CALL_INTERRUPTED = "a later turn was stopped or timed out"
PROCESS_ENDED = "the agent's process ended"
SESSION_CLOSED = "the agent's session was closed"
SETTINGS_CHANGED = "the agent had to start again with another model, access or set-up"
_DROPPED = "it was no longer wanted"
_TOO_OLD = f"it had run for {MAX_TASK_HOURS} hours, which is the limit"
_TOO_MANY = f"a conversation can leave only {MAX_TASKS_OF_SESSION} running"
_TOO_MANY_SESSIONS = f"only {MAX_SESSIONS_WITH_TASKS} conversations can leave commands running"

Stop = Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class _Running:
    task: BackgroundTask
    stop: Stop  # asks its agent to end it
    deadline: float


class TaskList:
    """The running tasks, and the latest finished ones. Only a task's first ending counts."""

    def __init__(self, on_finished: Callable[[BackgroundTask], None]) -> None:
        self._on_finished = on_finished
        self._running: dict[str, _Running] = {}  # by key, oldest first
        self._finished: dict[str, BackgroundTask] = {}  # likewise

    def all(self) -> list[BackgroundTask]:
        return [*self._finished.values(), *self.running()]

    def running(self) -> list[BackgroundTask]:
        return [each.task for each in self._running.values()]

    def running_in(self, session_ids: Container[str]) -> list[BackgroundTask]:
        return [task for task in self.running() if task.session_id in session_ids]

    @property
    def next_deadline(self) -> float | None:
        return min((each.deadline for each in self._running.values()), default=None)

    def add(self, task: BackgroundTask, stop: Stop) -> None:
        self._running[task.key] = _Running(task, stop, time.monotonic() + MAX_TASK_SECONDS)

    def note_end(self, task: BackgroundTask, ending: str, output: str) -> None:
        """Record that a task has ended by itself, and that its agent does not know."""
        tail = output[-_MAX_OUTPUT_CHARS:]
        self._finish(replace(task, state=TaskState.ENDED, ending=ending, output=tail))

    def note_heard(self, task: BackgroundTask) -> None:
        """Record that a task has ended, and that its agent knows."""
        self._finish(replace(task, state=TaskState.HEARD))

    def note_cut_short(self, tasks: Iterable[BackgroundTask], reason: str) -> None:
        """Record that we are ending these tasks. This does not itself stop them."""
        ending = f"was ended, because {reason}"
        for task in tasks:
            self._finish(replace(task, state=TaskState.CUT_SHORT, ending=ending))

    async def stop(self, tasks: Iterable[BackgroundTask], reason: str) -> None:
        """Ask the agents to end these tasks.

        One that an agent fails to end no longer keeps the agent's process alive, and ends with it.
        """
        running = [self._running[task.key] for task in tasks if task.key in self._running]
        self.note_cut_short([each.task for each in running], reason)
        stops = [asyncio.wait_for(each.stop(), _STOP_SECONDS) for each in running]
        for result in await asyncio.gather(*stops, return_exceptions=True):
            if isinstance(result, Exception):
                log.warning("an agent did not stop a background command: %r", result)

    async def drop(self, keys: Collection[str]) -> None:
        """Stop the tasks with these keys, and forget them."""
        await self.stop([task for task in self.running() if task.key in keys], _DROPPED)
        for key in keys:
            self._finished.pop(key, None)

    async def enforce_bounds(self, idle_sessions: Container[str]) -> None:
        """Stop the tasks that have run too long, and the oldest where there are too many.

        Only idle sessions are counted. During a call, a session may run as many as it likes.
        """
        now = time.monotonic()
        overdue = [each.task for each in self._running.values() if each.deadline <= now]
        too_many, without_room = [], []
        kept: Counter[str] = Counter()  # by session
        for task in reversed(self.running_in(idle_sessions)):
            if task in overdue:
                continue
            if task.session_id not in kept and len(kept) >= MAX_SESSIONS_WITH_TASKS:
                without_room.append(task)
            elif kept[task.session_id] >= MAX_TASKS_OF_SESSION:
                too_many.append(task)
            else:
                kept[task.session_id] += 1
        await self.stop(overdue, _TOO_OLD)
        await self.stop(too_many, _TOO_MANY)
        await self.stop(without_room, _TOO_MANY_SESSIONS)

    def _finish(self, task: BackgroundTask) -> None:
        if self._running.pop(task.key, None) is None:
            return
        self._finished[task.key] = task
        if len(self._finished) > _MAX_FINISHED:
            del self._finished[next(iter(self._finished))]
        self._on_finished(task)


def with_exit_code(code: object) -> str:
    """A `BackgroundTask.ending`. The code is None if the agent gave none."""
    return "ended" if code is None else f"ended with exit code {code}"
