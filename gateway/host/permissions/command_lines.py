"""Which commands of a line are not harmless, so that a rule or a person must allow them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path

from gateway.host.permissions.hidden_files import HiddenFiles
from gateway.host.permissions.paths import (
    MAX_GLOB_MATCHES,
    MAX_WALKED_ENTRIES,
    entries_below,
    glob_matches,
    real_path,
    stays_within,
    wildcard_levels,
)
from gateway.host.permissions.prefixes import allowed_prefix_length, harmless_prefix_length
from gateway.host.permissions.read_only.commands import paths_read_by
from gateway.host.permissions.shell.exact import Word, parse_script

_MAX_DIRECTORIES = 8  # that the `cd`s of one line can lead to
_MAX_WILDCARD_LEVELS = 3  # more could walk the whole disk
_MAX_GLOB_DEPTH = 50  # Python recurses on each level
_UNCLEAR_CD_TARGET = re.compile(r"^[-+]|\.\.")  # an option, the directory stack, or a way up


@dataclass(frozen=True)
class Command:
    """One command of a line that does more than look."""

    argv: list[str]
    bare: list[str]  # `argv` without a prefix such as `CI=1` or `timeout 60`
    directories: frozenset[Path]  # wherever it could run


@dataclass(frozen=True)
class CommandLineCheck:
    workspace: Path  # commands must run in here
    readable: Sequence[Path]  # the workspace, and whatever else commands may look at
    hidden: HiddenFiles

    def commands_that_act(self, line: str, start: Path) -> list[Command] | None:
        """The line's commands that do more than look, so none for a harmless line.

        None if the line is too complex to judge, writes to a file, or may leave the workspace. No
        rule about commands can allow such a line.
        """
        script = parse_script(line)
        if script is None or script.outputs or not stays_within(start, [self.workspace]):
            return None
        # A `cd` may fail or be skipped, so what follows must pass wherever it could run.
        directories = {real_path(start)}
        visited = set(directories)
        acting = []
        for number, words in enumerate(script.commands):
            if words[0].text == "cd":
                is_first = number == 0 and script.starts_with_cd
                after_cd = self._directories_after_cd(words, directories, is_first=is_first)
                if after_cd is None:
                    return None
                directories = after_cd
                visited |= after_cd
            elif not all(self._is_harmless(words, cwd) for cwd in directories):
                acting.append(self._command(words, directories))
        reading_of_inputs = (Word("cat"), Word("--"), *script.inputs)
        if script.inputs and not all(self._is_harmless(reading_of_inputs, cwd) for cwd in visited):
            return None
        return acting

    def _directories_after_cd(
        self, words: Sequence[Word], before: set[Path], *, is_first: bool
    ) -> set[Path] | None:
        """Every directory that the shell could be in after the `cd`. None if one may be outside."""
        if len(words) != 2:
            return None
        target = words[1]
        if target.pattern or _UNCLEAR_CD_TARGET.search(target.text):
            return None
        destinations = [cwd / target.text for cwd in before]
        if not all(stays_within(path, [self.workspace]) for path in destinations):
            return None
        after = {real_path(path) for path in destinations}
        if not (is_first and all(map(_can_be_entered, after))):
            after |= before
        return after if len(after) <= _MAX_DIRECTORIES else None

    def _command(self, words: Sequence[Word], directories: set[Path]) -> Command:
        argv = [word.text for word in words]
        length = allowed_prefix_length(argv, list(directories), self.workspace)
        if any(word.pattern for word in words[: length + 1]):
            length = 0
        return Command(argv, argv[length:], frozenset(directories))

    def _is_harmless(self, words: Sequence[Word], cwd: Path) -> bool:
        """Whether the command only looks, and only at what may be read."""
        expansions = []
        for word in words:
            expansion = self._expand(word, cwd)
            if expansion is None:
                return False
            expansions.append(expansion)
        argv = list(chain.from_iterable(expansions))
        read = paths_read_by(argv[harmless_prefix_length(argv) :], cwd)
        if read is None:
            return False

        paths = {*read.paths, *read.trees}
        if not all(stays_within(path, self.readable) for path in paths):
            return False
        # The locale decides the order of a glob's matches, so we cannot tell which one would
        # become a search pattern or an option's value. Each must be a path that we have checked.
        matches = [name for names in expansions if len(names) > 1 for name in names]
        if argv[0] != "echo" and any(cwd / name not in paths for name in matches):
            return False
        if self.hidden.any_among({real_path(path) for path in paths}):
            return False
        trees = [real_path(tree) for tree in read.trees]
        if read.follows_links and any(map(_may_lead_out, trees)):
            return False
        return not any(map(self.hidden.any_below, trees))

    def _expand(self, word: Word, cwd: Path) -> list[str] | None:
        """What the shell will make of the word. None if a glob leads out, or yields an option."""
        if not word.pattern:
            return [word.text]
        if not _is_predictable(word.pattern) or not stays_within(cwd / word.text, self.readable):
            return None
        names = glob_matches(word.pattern, cwd)
        if len(names) == MAX_GLOB_MATCHES:  # there may be more, which we have not seen
            return None
        for name in names:
            if name.startswith("-") or not stays_within(cwd / name, self.readable):
                return None
        return names or [word.text]


def _can_be_entered(path: Path) -> bool:
    return os.path.isdir(path) and os.access(path, os.X_OK)


def _may_lead_out(tree: Path) -> bool:
    """Whether a link in the folder leads out of it."""
    for count, entry in enumerate(entries_below(tree)):
        if count == MAX_WALKED_ENTRIES:
            return True
        if entry.is_symlink() and not stays_within(Path(entry.path), [tree]):
            return True
    return False


def _is_predictable(pattern: str) -> bool:
    """Whether we can quickly find the very matches that any shell would."""
    parts = pattern.split("/")
    if len(parts) > _MAX_GLOB_DEPTH or wildcard_levels(pattern) > _MAX_WILDCARD_LEVELS:
        return False
    if "?" in pattern:  # to a shell it may stand for one byte, and to Python it is a character
        return False
    # Unlike Python, older shells let `.*` match `..`.
    return not any(part.startswith(".") and fnmatchcase("..", part) for part in parts)
