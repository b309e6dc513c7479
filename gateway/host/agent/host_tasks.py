"""Tells the hub of the commands that runs have left running, until it drops them."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace
from functools import lru_cache

from backends.background import BackgroundTask, TaskState
from backends.text import well_formed
from gateway.host.agent.backends import Backends
from gateway.masking import Masker
from gateway.text import one_line

_COMMAND_CHARS = 200
_OUTPUT_CHARS = 2_000
_MOST_OUTPUTS = 30  # a worker sends the whole report with each heartbeat


class HostTasks:
    def __init__(self, backends: Backends, masker: Masker) -> None:
        self._backends = backends
        self._masker = masker
        self._named: set[str] = set()  # the keys of those that an outcome has named
        self._masked_tail = lru_cache(_MOST_OUTPUTS)(self._mask_tail)

    def keys(self) -> set[str]:
        return {task.key for task in self._all()}

    def name_new(
        self, sessions: Container[str], older: Container[str], *, was_stopped: bool
    ) -> tuple[BackgroundTask, ...]:
        """The tasks that a run has left in its `sessions`, for its outcome. `report` then has them.

        Left out are those with a key in `older`, those whose end the agent has heard of, and those
        that ended because the run was stopped.
        """
        settled = (TaskState.HEARD, TaskState.CUT_SHORT) if was_stopped else (TaskState.HEARD,)
        new = [
            task
            for task in self._all()
            if task.session_id in sessions and task.key not in older and task.state not in settled
        ]
        self._named = (self._named & self.keys()) | {task.key for task in new}
        return tuple(replace(task, command=self._shown(task.command), output="") for task in new)

    def report(self) -> tuple[BackgroundTask, ...]:
        """The state of each task that an outcome has named.

        The commands are left out, since the hub has them. Only the latest to end have their output.
        """
        named = [task for task in self._all() if task.key in self._named]
        latest = [task for task in named if task.output][-_MOST_OUTPUTS:]
        outputs = {task.key: self._masked_tail(task.output) for task in latest}
        return tuple(replace(task, command="", output=outputs.get(task.key, "")) for task in named)

    def _all(self) -> list[BackgroundTask]:
        followers = self._backends.that_follow_tasks()
        return [task for adapter in followers for task in adapter.background_tasks()]

    def _shown(self, command: str) -> str:
        return one_line(well_formed(self._masker.mask(command)), _COMMAND_CHARS)

    def _mask_tail(self, output: str) -> str:
        return well_formed(self._masker.mask_tail(output, _OUTPUT_CHARS))
