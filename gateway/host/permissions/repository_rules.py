"""A repository's deny rules, as the gate holds any agent to them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from backends.types import ToolKind
from gateway.host.permissions.rule import Rule

# In a repository, a rule that is just one of these names switches off that one tool. From the
# operator, it would switch off every tool of its kind.
_SINGLE_TOOLS = ("Glob", "Grep", "Write")
_LARGE_FOLDERS = (".git", ".venv", "node_modules")  # looked into only if a rule names them


@dataclass(frozen=True)
class RepositoryRules:
    deny: tuple[Rule, ...] = ()
    covered: tuple[Path, ...] | None = None  # what is on disk that may not be read, once known

    @classmethod
    def parse(cls, texts: Iterable[str]) -> RepositoryRules:
        rules = [_parse_rule(text) for text in texts]
        return cls(tuple(rule for rule in rules if rule))

    @property
    def unreadable(self) -> list[Rule]:
        return [rule for rule in self.deny if rule.kind is ToolKind.READ]

    def with_covered_files(self, root: Path) -> RepositoryRules:
        """A copy that knows which files the rules cover. Blocks, as it walks the workspace."""
        patterns = [rule.glob for rule in self.unreadable if not rule.glob.startswith("/")]
        return replace(self, covered=tuple(_walk_for_matches(patterns, root)))

    def hides_below(self, tree: Path, root: Path) -> bool:
        """Whether the folder might hold something that may not be read."""
        rules = self.unreadable
        if self.covered is not None:
            if any(path.is_relative_to(tree) for path in self.covered):
                return True
            # The walk has settled all but the rules with absolute paths.
            rules = [rule for rule in rules if rule.glob.startswith("/")]
        return any(rule.may_match_below(tree, root) for rule in rules)


def _walk_for_matches(patterns: list[str], root: Path) -> Iterator[Path]:
    """The files and folders that match. A folder that matches is not looked into."""
    from wcmatch import glob  # slow to import, and most repositories do without

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.IGNORECASE
    matcher = glob.compile([each.removesuffix("/**") for each in patterns], flags=flags, limit=0)
    skipped = [name for name in _LARGE_FOLDERS if not any(name in each for each in patterns)]
    for folder, subfolders, files in os.walk(root):
        prefix = "" if folder == str(root) else f"{os.path.relpath(folder, root)}/"
        matches = [name for name in (*subfolders, *files) if matcher.match(prefix + name)]
        yield from (Path(folder, name) for name in matches)
        subfolders[:] = set(subfolders).difference(matches, skipped)  # prunes the walk


def _parse_rule(text: str) -> Rule | None:
    rule = replace(Rule.parse(text), from_repository=True)
    if not rule.pattern and rule.tool in _SINGLE_TOOLS:
        return replace(rule, kind=None)
    if rule.pattern and not rule.kind:  # such as `Agent(Explore)`, which only Claude can judge
        return None
    return rule
