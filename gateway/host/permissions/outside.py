"""Which of a tool call's paths leave the workspace, for the person who decides about it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from backends.types import ToolState
from gateway.host.permissions.paths import expand_home, real_path, stays_within


def paths_outside(
    tool_call: ToolState, directory: Path, readable: Sequence[Path]
) -> tuple[tuple[str, str], ...]:
    """Each such path as it was named, and where it really leads. This blocks.

    A command's own directory counts as a path.
    """
    roots = [real_path(folder) for folder in (directory, *readable)]
    found = []
    for named in filter(None, (*tool_call.paths, tool_call.directory)):
        path = roots[0] / expand_home(named)
        if not stays_within(path, roots):
            found.append((named, str(real_path(path))))
    return tuple(found)
