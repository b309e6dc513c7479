"""Which of a shared agent process's descendants belong to one call."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from backends.process.descendants import end_all, environment_variable
from backends.process.spawn import Process


@dataclass(frozen=True)
class _Neighbour:
    """Another call that was under way on the same agent process at the same time."""

    directory: Path
    commands: set[str]  # that call's own set, which may still grow


@dataclass(eq=False)
class ProcessClues:
    """What is known about a call that helps to recognise its processes."""

    directory: Path
    older_pids: set[int] = field(default_factory=set)  # these ran before its prompt
    commands: set[str] = field(default_factory=set)  # from its tool calls
    neighbours: list[_Neighbour] = field(default_factory=list)

    def note_overlap(self, other: ProcessClues) -> None:
        """Make each of the two calls the other's neighbour."""
        self.neighbours.append(_Neighbour(other.directory, other.commands))
        other.neighbours.append(_Neighbour(self.directory, self.commands))


def end_strays(
    agent: Process,
    clues: ProcessClues | None,
    session_variable: str | None,
    is_ours: Mapping[str, bool],
) -> None:
    """End the processes that a call left running, or without `clues` all of a session's. Blocks.

    An agent may give each process its session's id in `session_variable`. For each known id,
    `is_ours` says whether its processes are to end. The clues decide about all other processes,
    such as those of a sub-agent, which has an id of its own.
    """

    def should_end(process: psutil.Process) -> bool:
        if session_variable:
            session_id = environment_variable(process, session_variable)
            if session_id is not None and session_id in is_ours:
                return is_ours[session_id]
        return clues is not None and _seems_ours(process, clues)

    def find_strays() -> list[psutil.Process]:
        found: list[psutil.Process] = []
        for process in agent.descendants(skip=clues.older_pids if clues else ()):
            with suppress(psutil.Error):
                if should_end(process):
                    found += [process, *process.children(recursive=True)]
        return found

    end_all(find_strays)


def _seems_ours(process: psutil.Process, clues: ProcessClues) -> bool:
    """Whether the process seems to belong to the call.

    In doubt it does not, and is left running until the agent's own process ends.
    """
    if not clues.neighbours:
        return True

    # It is ours if it runs in our directory, and no other call has run a command there.
    cwd = Path(process.cwd())
    if cwd.is_relative_to(clues.directory.resolve()):
        rivals = [each for each in clues.neighbours if cwd.is_relative_to(each.directory.resolve())]
        if clues.commands and not any(rival.commands for rival in rivals):
            return True
    else:
        rivals = clues.neighbours

    # Otherwise it must look like one of our commands, and like none of a rival's.
    argv = process.cmdline()
    if not argv:
        return False
    line = " ".join([Path(argv[0]).name, *argv[1:]])
    if any(_resembles_any(line, rival.commands) for rival in rivals):
        return False
    return _resembles_any(line, clues.commands)


def _resembles_any(line: str, commands: set[str]) -> bool:
    # A copy, since this runs in a thread while the event loop may add to the set.
    return any(line in command or command in line for command in commands.copy())
