"""Which of a shared agent process's descendants belong to one turn."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from backends.process import descendants
from backends.process.spawn import Process


@dataclass(eq=False)
class ProcessClues:
    """What is known of a turn's processes."""

    directory: Path
    older: set[int] = field(default_factory=set)  # the pids from before its prompt
    commands: set[str] = field(default_factory=set)
    # The directory and commands of each turn that ran at the same time on the same process.
    neighbours: list[tuple[Path, set[str]]] = field(default_factory=list)

    def meet(self, other: ProcessClues) -> None:
        self.neighbours.append((other.directory, other.commands))
        other.neighbours.append((self.directory, self.commands))


def end_strays(
    process: Process,
    footprint: ProcessClues | None,
    variable: str | None,
    owners: Mapping[str, bool],
) -> None:
    """End a turn's processes, or with no footprint all of a session's. Blocks.

    An agent may put the session's id in `variable`. `owners` says of each id whether it is ours.
    """

    def ours(each: psutil.Process) -> bool:
        if variable and (mark := descendants.variable(each, variable)) in owners:
            return owners[str(mark)]
        return footprint is not None and _seems_ours(each, footprint)  # a sub-agent's, too

    def find() -> list[psutil.Process]:
        found: list[psutil.Process] = []
        for each in process.descendants(footprint.older if footprint else ()):
            with suppress(psutil.Error):
                if ours(each):
                    found += [each, *each.children(recursive=True)]
        return found

    descendants.end(find)


def _seems_ours(process: psutil.Process, footprint: ProcessClues) -> bool:
    """In doubt it is spared, and ends with the agent's process."""
    if not footprint.neighbours:
        return True
    cwd = Path(process.cwd())
    rivals = [ran for where, ran in footprint.neighbours if cwd.is_relative_to(where.resolve())]
    here = cwd.is_relative_to(footprint.directory.resolve())
    if here and footprint.commands and not any(rivals):
        return True
    words = process.cmdline()
    line = " ".join([Path(words[0]).name, *words[1:]]) if words else "\0"

    def ran(commands: set[str]) -> bool:
        return any(line in command or command in line for command in tuple(commands))

    suspects = rivals if here else [commands for _, commands in footprint.neighbours]
    return ran(footprint.commands) and not any(map(ran, suspects))
