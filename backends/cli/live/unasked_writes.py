"""Whether one agent process could change a file, once it is prompted, without asking us."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Collection

import psutil

from backends.cli.spec import LaunchContext, Live
from backends.process.descendants import running
from backends.process.spawn import Process


class UnaskedWrites:
    """Such writes come from the agent's hooks, or from programs that it has left running."""

    def __init__(self, live: Live, started_with: LaunchContext) -> None:
        self._live = live
        self._tools_called: set[str] = set()
        # An agent keeps the hooks that it has loaded, even if their settings are deleted.
        self._has_had_hooks = live.may_write_unasked(started_with, ())
        # Searching the machine's processes is slow, so the result of the last search is kept.
        self._other_programs: list[psutil.Process] = []
        self._is_known_to_run_nothing_else = False

    def note_tool_calls(self, names: Collection[str]) -> None:
        if names:
            self._tools_called.update(names)
            self._is_known_to_run_nothing_else = False  # a tool may have left a program running

    async def are_possible(self, process: Process, context: LaunchContext) -> bool:
        if self._has_had_hooks or self._live.may_write_unasked(context, self._tools_called):
            self._has_had_hooks = True
            return True
        if self._is_known_to_run_nothing_else:
            return False
        if any(running(program) for program in self._other_programs):
            return True
        self._other_programs = await asyncio.to_thread(_other_programs, process)
        self._is_known_to_run_nothing_else = not self._other_programs
        return bool(self._other_programs)


def _other_programs(process: Process) -> list[psutil.Process]:
    """The programs that the agent has started and that still run. Blocks.

    The agent and its launchers are told apart by their standard input, which is our pipe.
    """
    our_input = _input_of(process.pid)
    return [
        each for each in process.descendants() if not our_input or _input_of(each.pid) != our_input
    ]


def _input_of(pid: int) -> str:
    try:
        return os.readlink(f"/proc/{pid}/fd/0")
    except OSError:
        return ""
