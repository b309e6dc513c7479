"""Which paths a tool call names, and which ones its command line could mean."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from backends.errors import BAD_JSON_ERRORS
from backends.types import ToolKind, ToolState
from gateway.host.permissions.paths import expand_home, glob_matches, wildcard_levels

# Each argument is looked up on disk in each directory, which is slow.
MAX_ARGUMENTS = 300
_MAX_ARGUMENT_CHARS = 1023
_MAX_CDS = 8
_MAX_WILDCARD_LEVELS = 2  # more could walk the whole disk

_IMPOSSIBLE_IN_A_PATH = re.compile(r"[\0\ud800-\udfff]")
_EMBEDDED_PATH = re.compile(r"(?<=[=:@'\"])[^=:@'\"\s]+")  # as in `if=x`, `@x` or `open('x')`
_OPTION_WITH_PATH = re.compile(r"-\w[./]")  # as in `-f./x`
_NAME_OF_A_PATH = re.compile(
    r"(?:path|file|file_?name|dir|directory|folder|source|destination|uri|url)s?$", re.IGNORECASE
)
_WORKING_DIRECTORY = re.compile(r"^\$(?:PWD\b|\{PWD\}|\(pwd\))")


def is_well_formed(tool_call: ToolState) -> bool:
    """Whether the file system can be asked about the tool call's command and paths at all."""
    texts = [command_line_of(tool_call), tool_call.directory, *tool_call.paths]
    return not _IMPOSSIBLE_IN_A_PATH.search("".join(texts))


def command_line_of(tool_call: ToolState) -> str:
    """What the tool call may run. Any tool, such as an MCP server's, may be given a command."""
    if tool_call.command or tool_call.kind is not ToolKind.OTHER:
        return tool_call.command
    try:
        arguments = json.loads(tool_call.detail)
        command = arguments.get("command") or arguments.get("cmd") or ""
        return command if isinstance(command, str) else shlex.join(command)
    except BAD_JSON_ERRORS:
        return ""


def path_arguments_of(tool_call: ToolState) -> list[str]:
    """The arguments of an MCP tool, or another of no known kind, that are named like a path."""
    if tool_call.kind is not ToolKind.OTHER:
        return []
    try:
        arguments = json.loads(tool_call.detail).items()
    except BAD_JSON_ERRORS:
        return []
    values = []
    for name, value in arguments:
        if _NAME_OF_A_PATH.search(name):
            values += value if isinstance(value, list) else [value]
    texts = [value for value in values if isinstance(value, str)]
    return [text for text in texts if not _IMPOSSIBLE_IN_A_PATH.search(text)]


def named_paths(tool_call: ToolState, root: Path) -> list[Path]:
    """The tool call's own `paths`, made absolute. Links are not followed."""
    return [root / expand_home(path) for path in tool_call.paths]


def mentioned_paths(commands: Sequence[list[str]], start: Path) -> Iterator[Path]:
    """Every path that the commands' arguments could mean, on a line that begins in `start`."""
    arguments = [word for argv in commands for word in argv[1:]]
    return paths_meant_by(arguments, possible_directories(commands, start))


def paths_meant_by(arguments: Sequence[str], directories: Collection[Path]) -> Iterator[Path]:
    """Every path that the arguments could mean, in any of the directories."""
    for word in _possible_paths(arguments):
        is_glob = 0 < wildcard_levels(word) <= _MAX_WILDCARD_LEVELS
        for directory in directories:
            yield directory / word
            if is_glob:
                yield from (directory / name for name in glob_matches(word, directory))


def can_check_all(arguments: Sequence[str]) -> bool:
    """Whether they are so few and so short that `paths_meant_by` leaves none out."""
    are_short = all(len(word) <= _MAX_ARGUMENT_CHARS for word in arguments)
    return are_short and len(arguments) <= MAX_ARGUMENTS


def possible_directories(commands: Sequence[list[str]], start: Path) -> set[Path]:
    """Where the line's commands could run. A `cd` may fail, so the next may start from `start`."""
    targets = [target for target in map(_directory_entered, commands) if target]
    targets.reverse()  # `possible_commands` gives a line's last command first
    directories = {start}
    current = start
    for target in map(_expanded, targets[:_MAX_CDS]):
        current = current / target
        directories.add(current)
        directories.add(start / target)
    return directories


def _directory_entered(argv: list[str]) -> str | None:
    match argv:
        case ["cd"]:
            return "~"
        case ["cd" | "pushd", *_, target] | ["git" | "env", "-C", target, *_]:
            return target
    return None


def _possible_paths(arguments: Sequence[str]) -> list[str]:
    """The arguments, and the parts of them that a program might take for a path."""
    short_enough = [word for word in arguments if len(word) <= _MAX_ARGUMENT_CHARS]
    distinct = list(dict.fromkeys(short_enough))[:MAX_ARGUMENTS]

    words = set(distinct)
    for argument in distinct:
        words.update(_EMBEDDED_PATH.findall(argument))
    words |= {word[2:] for word in words if _OPTION_WITH_PATH.match(word)}
    words.discard("/dev/null")
    return [_expanded(word) for word in words]


def _expanded(word: str) -> str:
    return expand_home(_WORKING_DIRECTORY.sub(".", word))
