"""A repository's deny rules, as the gate holds any agent to them."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from backends.types import ToolKind
from gateway.host.rule import Rule

# Unlike the operator's, such a rule switches off one tool, and leaves others of its kind alone.
_SINGLE_TOOLS = ("Glob", "Grep", "Write")
_NOT_SEARCHED = (".git", ".venv", "node_modules")


class RepositoryRules:
    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.deny = [rule for rule in map(_rule, texts) if rule]
        self.unreadable = [rule for rule in self.deny if rule.kind is ToolKind.READ]
        self._outside = [rule for rule in self.unreadable if rule.glob.startswith("/")]
        self._inside = [rule for rule in self.unreadable if rule not in self._outside]
        self._covered: list[Path] | None = None

    async def find_covered(self, root: Path) -> None:
        """Most repositories deny a pattern such as `*.pem`, and have no such file."""
        if self._inside and self._covered is None:
            self._covered = await asyncio.to_thread(list, self._covering(root))

    def hides_below(self, tree: Path, root: Path) -> bool:
        if self._covered is None:
            return any(rule.may_match_below(tree, root) for rule in self.unreadable)
        if any(rule.may_match_below(tree, root) for rule in self._outside):
            return True
        return any(path.is_relative_to(tree) for path in self._covered)

    def _covering(self, root: Path) -> Iterator[Path]:
        """The files and folders that a rule names. What is inside such a folder goes unsaid."""
        from wcmatch import glob

        patterns = [rule.glob.removesuffix("/**") for rule in self._inside]
        flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.IGNORECASE
        matcher = glob.compile(patterns, flags=flags)
        for folder, subfolders, files in os.walk(root):
            prefix = os.path.relpath(folder, root) + "/" if folder != str(root) else ""
            named = [name for name in (*subfolders, *files) if matcher.match(prefix + name)]
            yield from (Path(folder, name) for name in named)
            subfolders[:] = set(subfolders).difference(named, _NOT_SEARCHED)


def _rule(text: str) -> Rule | None:
    rule = replace(Rule.parse(text), from_repository=True)
    if not rule.pattern and rule.tool in _SINGLE_TOOLS:
        return replace(rule, kind=None)
    if rule.pattern and not rule.kind:  # such as `Agent(Explore)`, which only Claude can judge
        return None
    return rule
