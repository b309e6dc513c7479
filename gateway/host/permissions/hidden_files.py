"""The files that no agent may read."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from gateway.host.permissions.paths import MAX_WALKED_ENTRIES, entries_below, is_inside
from gateway.host.permissions.repository_rules import RepositoryRules
from gateway.host.permissions.rule import Rule

# Looked into only if a rule names them, or a search starts in them.
_LARGE_FOLDERS = (".git", ".venv", "node_modules")


@dataclass(frozen=True)
class HiddenFiles:
    """What is hidden from an agent that works in `root`."""

    root: Path
    private: Sequence[Path] = ()  # the gateway's own settings and data, as real paths
    unreadable: Sequence[Rule] = ()  # the operator's rules against reading
    repository: RepositoryRules = field(default_factory=RepositoryRules)

    def any_among(self, paths: Collection[Path]) -> bool:
        return self.any_private(paths) or self._any_unreadable(paths)

    def any_private(self, paths: Collection[Path]) -> bool:
        # Names are not enough: there are hard links, and file systems that ignore letter case.
        private_identities = {_file_identity(path) for path in self.private} - {None}
        return any(
            is_inside(path, self.private)
            or _file_identity(path) in private_identities
            or fnmatchcase(str(path), "/proc/*/environ")
            for path in paths
        )

    def any_below(self, tree: Path, *, filters_searches: bool = False) -> bool:
        """Whether a search of this folder might show a hidden file.

        An agent that `filters_searches` itself leaves out what the repository's rules deny.
        """
        if not os.path.isdir(tree):
            return False
        if any(path.is_relative_to(tree) and os.path.exists(path) for path in self.private):
            return True
        rules = [*self.unreadable, *([] if filters_searches else self.repository.unreadable)]
        return any(self._covers_a_file_below(rule, tree) for rule in rules)

    def _covers_a_file_below(self, rule: Rule, tree: Path) -> bool:
        """Whether a file in the tree matches the rule. This walks the tree, so it blocks.

        Many teams deny a pattern such as `*.pem` and have no such file. Their searches need no
        card.
        """
        if not rule.may_match_below(tree, self.root):
            return False
        if not tree.is_relative_to(self.root):
            if rule.glob.startswith("/"):
                return True  # we walk nothing but the workspace
            tree = self.root
        is_forbidden = rule.forbidden_path_test(self.root)
        skipped = [name for name in _LARGE_FOLDERS if name not in rule.glob]
        for count, entry in enumerate(entries_below(tree, skipped)):
            if count == MAX_WALKED_ENTRIES or is_forbidden(entry.path):
                return True
        return False

    def _any_unreadable(self, paths: Collection[Path]) -> bool:
        rules = [*self.unreadable, *self.repository.unreadable]
        return any(rule.forbids_any(paths, self.root) for rule in rules)


def _file_identity(path: Path) -> tuple[int, int] | None:
    """The device and the inode, which all names of one file share."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
