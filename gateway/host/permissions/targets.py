"""All that a tool call might run or touch. It errs towards too much, so it is for refusing only."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from backends.types import ToolKind, ToolState
from gateway.host.permissions.paths import both_forms
from gateway.host.permissions.read_only.commands import paths_read_by
from gateway.host.permissions.shell.generous import ASSIGNMENT, OUTPUT, possible_commands
from gateway.host.permissions.tool_calls import (
    MAX_ARGUMENTS,
    command_line_of,
    named_paths,
    path_arguments_of,
    paths_meant_by,
    possible_directories,
)

_CHANGE_EACH_OPERAND = {
    OUTPUT,
    *("chmod", "chown", "mkdir", "mv", "rm", "rmdir", "tee", "touch", "truncate", "unlink"),
}
_CHANGE_LAST_OPERAND = ("cp", "install", "ln", "rsync")
_IN_PLACE = re.compile(r"-[a-zE]{0,3}i.*|--in-place.*")  # of `sed` and `perl`


class Targets:
    """Each set of paths is looked up on disk when it is first needed, which blocks."""

    def __init__(self, tool_call: ToolState, root: Path) -> None:
        line = command_line_of(tool_call)
        self.commands = list(possible_commands(line)) if line else []
        self._is_edit = tool_call.kind is ToolKind.EDIT
        self._start = root / tool_call.directory
        in_arguments = paths_meant_by(path_arguments_of(tool_call), [self._start])
        self._named = both_forms([*named_paths(tool_call, root), *in_arguments])

    @cached_property
    def mentioned(self) -> set[Path]:
        """The tool call's own paths, and whatever on its command line could be one."""
        return self._named | self._paths([word for argv in self.commands for word in argv[1:]])

    @cached_property
    def opened(self) -> set[Path]:
        """As `mentioned`, without the words that are surely no path, such as a search pattern."""
        words = [word for argv in self.commands for word in _words_opened(argv, self._start)]
        return self._named | self._paths(words)

    @cached_property
    def written(self) -> set[Path]:
        """The paths that the tool call might change."""
        return self.mentioned if self._is_edit else self._paths(_words_written(self.commands))

    def _paths(self, words: Sequence[str]) -> set[Path]:
        return both_forms(paths_meant_by(words, possible_directories(self.commands, self._start)))


def _words_opened(argv: list[str], start: Path) -> list[str]:
    read = paths_read_by(argv, start) if len(argv) <= MAX_ARGUMENTS else None
    if read is None:
        return argv[1:]
    return [os.path.relpath(path, start) for path in (*read.paths, *read.trees)]


def _words_written(commands: Sequence[list[str]]) -> list[str]:
    words = [word for argv in commands for word in _operands_changed_by(argv)]
    if any("$" in word or "`" in word for word in words):  # as in `f=a.py; echo > $f`
        words += [word for argv in commands if argv[0] == ASSIGNMENT for word in argv[1:]]
    return words


def _operands_changed_by(argv: list[str]) -> list[str]:
    """For a redirection, and for the programs that are commonly used to change files."""
    program = os.path.basename(argv[0])
    operands = [word for word in argv[1:] if not word.startswith("-")]
    if program in _CHANGE_EACH_OPERAND:
        return operands
    if program in _CHANGE_LAST_OPERAND:
        return operands[:1] if "-t" in argv else operands[-1:]
    if program in ("sed", "perl") and any(map(_IN_PLACE.fullmatch, argv[1:])):
        return operands
    if program == "dd":
        return [word.removeprefix("of=") for word in operands if word.startswith("of=")]
    if program == "git":
        return _operands_changed_by_git(argv[3:] if argv[1:2] == ["-C"] else argv[1:])
    return []


def _operands_changed_by_git(arguments: list[str]) -> list[str]:
    match [word for word in arguments if word == "--" or not word.startswith("-")]:
        case ["mv" | "restore" | "rm", *operands]:
            return operands
        case ["checkout", *operands] if "--" in operands:  # a word before it may be a branch
            return operands[operands.index("--") + 1 :]
    return []
