"""Whether a command line may run without asking: each command is harmless, or a rule allows it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path

from gateway.host.permissions.hidden_files import HiddenFiles
from gateway.host.permissions.paths import (
    MAX_GLOB_MATCHES,
    glob_matches,
    real_path,
    stays_within,
    wildcard_levels,
)
from gateway.host.permissions.read_only_commands import paths_read_by
from gateway.host.permissions.rule import Rule
from gateway.host.permissions.shell.exact import Word, parse_script

_MAX_DIRECTORIES = 8  # that the `cd`s of one line can lead to
_MAX_WILDCARD_LEVELS = 3  # more could walk the whole disk
_MAX_GLOB_DEPTH = 50  # Python recurses on each level
_UNCLEAR_CD_TARGET = re.compile(r"^[-+]|\.\.")  # an option, the directory stack, or a way up


@dataclass(frozen=True)
class CommandLineCheck:
    workspace: Path  # commands must run in here
    readable: Sequence[Path]  # the workspace, and whatever else commands may look at
    allow_rules: Sequence[Rule]  # those for commands
    hidden: HiddenFiles

    def allowed_by(self, line: str, start: Path) -> str | None:
        """What allows the line to run in `start`, for the record. None if nothing does."""
        script = parse_script(line)
        if script is None or script.redirected or not stays_within(start, [self.workspace]):
            return None
        # A `cd` may fail or be skipped, so what follows must pass wherever it could run.
        directories = {real_path(start)}
        rules_used = []
        for words in script.commands:
            if words[0].text == "cd":
                after_cd = self._directories_after_cd(words, directories)
                if after_cd is None:
                    return None
                directories = after_cd
            elif not all(self._is_harmless(words, cwd) for cwd in directories):
                rule = self._rule_for(words)
                if rule is None:
                    return None
                rules_used.append(rule.text)
        if rules_used:
            return f"allow rule {', '.join(dict.fromkeys(rules_used))}"
        return "harmless command"

    def _directories_after_cd(self, words: Sequence[Word], before: set[Path]) -> set[Path] | None:
        """Wherever the shell could be afterwards. None if it might leave the workspace."""
        if len(words) != 2:
            return None
        target = words[1]
        if target.pattern or _UNCLEAR_CD_TARGET.search(target.text):
            return None
        destinations = [cwd / target.text for cwd in before]
        after = before | {real_path(path) for path in destinations}
        if len(after) > _MAX_DIRECTORIES:
            return None
        if not all(stays_within(path, [self.workspace]) for path in destinations):
            return None
        return after

    def _rule_for(self, words: Sequence[Word]) -> Rule | None:
        argv = [word.text for word in words]
        for rule in self.allow_rules:
            if rule.matches_command(argv):
                return rule
        return None

    def _is_harmless(self, words: Sequence[Word], cwd: Path) -> bool:
        """Whether the command only looks, and only at what may be read."""
        expansions = []
        for word in words:
            expansion = self._expand(word, cwd)
            if expansion is None:
                return False
            expansions.append(expansion)
        reach = paths_read_by(list(chain.from_iterable(expansions)), cwd)
        if reach is None:
            return False

        paths = {*reach.paths, *reach.trees}
        if not all(stays_within(path, self.readable) for path in paths):
            return False
        # The locale decides the order of a glob's matches, so we cannot tell which one would
        # become a search pattern or an option's value. Each must be a path that we have checked.
        for names in expansions:
            if paths and len(names) > 1 and any(cwd / name not in paths for name in names):
                return False
        if self.hidden.any_among({real_path(path) for path in paths}):
            return False
        return not any(self.hidden.any_below(real_path(tree)) for tree in reach.trees)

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


def _is_predictable(pattern: str) -> bool:
    """Whether we can quickly find the very matches that any shell would."""
    parts = pattern.split("/")
    if len(parts) > _MAX_GLOB_DEPTH or wildcard_levels(pattern) > _MAX_WILDCARD_LEVELS:
        return False
    if "?" in pattern:  # to a shell it may stand for one byte, and to Python it is a character
        return False
    # Unlike Python, older shells let `.*` match `..`.
    return not any(part.startswith(".") and fnmatchcase("..", part) for part in parts)
