"""What `Allow for this conversation` covers."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

from backends.types import ToolKind, ToolState
from gateway.host.permissions.command_lines import Command, CommandLineCheck
from gateway.host.permissions.families import family_of
from gateway.host.permissions.hidden_files import HiddenFiles
from gateway.host.permissions.paths import is_configuration, real_path, stays_within
from gateway.host.permissions.rule import host_of
from gateway.host.permissions.shell.exact import parse_script
from gateway.host.permissions.shell.generous import possible_commands
from gateway.host.permissions.tool_calls import (
    can_check_all,
    is_well_formed,
    mentioned_paths,
    named_paths,
    paths_meant_by,
)

_MAX_COMMAND_CHARS = 200
_MAX_FAMILIES = 4  # in one grant
# Such as `run git add … and git commit …`. No family has a word that ends in a colon.
_GRANT_FOR_FAMILIES = re.compile(r"run (?!exactly: )(.+) …")
_BETWEEN_FAMILIES = " … and "
_GIT_MESSAGE_OPTIONS = ("-m", "-am", "-qm", "--message")  # what follows is no path


def grant_for(tool_call: ToolState, directory: Path) -> str:
    """The grant that would cover the tool call, in words for people. Empty if none may.

    The text is all that is stored of a grant, so its wording must not change.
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
            return _grant_for_families(tool_call, root) or _exact_grant(tool_call, root)
    return ""


def grant_covering_whole(tool_call: ToolState, root: Path, grants: Collection[str]) -> str | None:
    """The grant, among those given, that covers the tool call as a whole."""
    if tool_call.kind is ToolKind.EXECUTE:
        grant = _exact_grant(tool_call, root)
    else:
        grant = grant_for(tool_call, root)
    return grant if grant and grant in grants else None


def grant_covering_command(command: Command, root: Path, grants: Collection[str]) -> str | None:
    """The grant, among those given, for the family of one command of a line."""
    family = _grantable_family(command, root)
    for grant in sorted(grants):
        listed = _GRANT_FOR_FAMILIES.fullmatch(grant)
        if listed and family in listed[1].split(_BETWEEN_FAMILIES):
            return grant
    return None


def _grant_for_families(tool_call: ToolState, root: Path) -> str:
    """A grant for the line's families. Empty unless each command is harmless or has a family."""
    check = CommandLineCheck(root, [root], HiddenFiles(root))
    commands = check.commands_that_act(tool_call.command, root / tool_call.directory) or []
    families = list(dict.fromkeys(_grantable_family(command, root) for command in commands))
    if not families or len(families) > _MAX_FAMILIES or not all(families):
        return ""
    return f"run {_BETWEEN_FAMILIES.join(families)} …"


def _grantable_family(command: Command, root: Path) -> str:
    """Empty if the command has none, or mentions a path that is not ordinary."""
    family = family_of(command.bare)
    if family is None:
        return ""
    arguments = [
        word
        for before, word in pairwise(command.bare)
        if not (command.bare[0] == "git" and before in _GIT_MESSAGE_OPTIONS)
    ]
    if not can_check_all(arguments):
        return ""
    paths = [*command.directories, *paths_meant_by(arguments, command.directories)]
    return family if all(_is_ordinary(path, root) for path in paths) else ""


def _exact_grant(tool_call: ToolState, root: Path) -> str:
    """Only for a short, simple line that mentions nothing but ordinary paths."""
    line = tool_call.command
    if len(line) > _MAX_COMMAND_CHARS or parse_script(line) is None:
        return ""
    start = root / tool_call.directory
    cwd = real_path(start)
    paths = [
        cwd,
        *named_paths(tool_call, root),
        *mentioned_paths(list(possible_commands(line)), start),
    ]
    if not all(_is_ordinary(path, root) for path in paths):
        return ""
    where = "" if cwd == root else f"in {cwd.relative_to(root)}/, "
    return f"{where}run exactly: {line.strip()}"


def _is_ordinary(path: Path, root: Path) -> bool:
    """Whether the path is in the workspace, and is no configuration of git or of an agent."""
    return stays_within(path, [root]) and not is_configuration(path, root)
