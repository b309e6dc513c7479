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
    """Those are the work of the agent's hooks, or of programs that it has left running."""

    def __init__(self, live: Live, started_with: LaunchContext) -> None:
        self._live = live
        self._tools_called: set[str] = set()
        # An agent keeps the hooks that it has loaded, even if their settings are deleted.
        self._has_had_hooks = live.may_write_unasked(started_with, ())
        # Looking for them takes long on a machine with many processes. None: it has to be done.
        self._other_programs: list[psutil.Process] | None = None

    def note_tool_calls(self, names: Collection[str]) -> None:
        if names:
            self._tools_called.update(names)
            if not self._other_programs:  # the tool may have left one running
                self._other_programs = None

    async def are_possible(self, process: Process, context: LaunchContext) -> bool:
        if self._has_had_hooks or self._live.may_write_unasked(context, self._tools_called):
            self._has_had_hooks = True
            return True
        known = self._other_programs
        if known is None or (known and not any(map(running, known))):
            self._other_programs = await asyncio.to_thread(_other_programs, process)
        return bool(self._other_programs)


def _other_programs(process: Process) -> list[psutil.Process]:
    """All in its tree but the agent itself and its launchers, which read what we write. Blocks."""
    our_input = _input_of(process.pid)
    return [
        each for each in process.descendants() if not our_input or _input_of(each.pid) != our_input
    ]


def _input_of(pid: int) -> str:
    try:
        return os.readlink(f"/proc/{pid}/fd/0")
    except OSError:
        return ""
