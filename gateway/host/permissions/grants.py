"""What `Allow for this conversation` covers."""

from __future__ import annotations

from pathlib import Path

from backends.types import ToolKind, ToolState
from gateway.host.permissions.paths import is_configuration, real_path, stays_within
from gateway.host.permissions.rule import host_of
from gateway.host.permissions.shell.exact import parse_script
from gateway.host.permissions.shell.generous import possible_commands
from gateway.host.permissions.tool_calls import is_well_formed, mentioned_paths, named_paths

_MAX_COMMAND_CHARS = 200


def grant_for(tool_call: ToolState, directory: Path) -> str:
    """The grant that would cover the tool call, in words for people. Empty if none may.

    The text is also the grant's identity: tool calls that get the same text share a grant.
    """
    if not is_well_formed(tool_call):
        return ""
    root = real_path(directory)
    paths = named_paths(tool_call, root)
    paths_are_ordinary = all(_is_ordinary(path, root) for path in paths)
    match tool_call.kind:
        case ToolKind.EDIT if paths and paths_are_ordinary:
            return "edit files in the workspace"
        case ToolKind.READ if len(paths) == 1:
            return f"read {real_path(paths[0])}"
        case ToolKind.FETCH:
            host = host_of(tool_call.detail)
            return f"fetch from {host}" if host else ""
        case ToolKind.SEARCH:
            return "search the web"
        case ToolKind.OTHER if tool_call.name.startswith("mcp__") and paths_are_ordinary:
            return f"use {tool_call.name}"
        case ToolKind.EXECUTE if paths_are_ordinary:
            return _grant_for_command(tool_call, root)
    return ""


def _grant_for_command(tool_call: ToolState, root: Path) -> str:
    """Only for a short, simple line that mentions nothing but ordinary paths."""
    line = tool_call.command
    if len(line) > _MAX_COMMAND_CHARS or parse_script(line) is None:
        return ""
    start = root / tool_call.directory
    cwd = real_path(start)
    paths = [cwd, *mentioned_paths(list(possible_commands(line)), start)]
    if not all(_is_ordinary(path, root) for path in paths):
        return ""
    where = "" if cwd == root else f"in {cwd.relative_to(root)}/, "
    return f"{where}run exactly: {line.strip()}"


def _is_ordinary(path: Path, root: Path) -> bool:
    return stays_within(path, [root]) and not is_configuration(path, root)
