"""The file contract, checked on what really changed."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gateway.host.workspace.checkpoints import Change, Watch
from gateway.model.runner import Constraints, RepairTicket
from gateway.text import printable_path

MAX_FILE_TICKETS = 30


@dataclass(frozen=True)
class Contract:
    """Globs are relative to `directory`, as the agent sees its files. Paths are from `root`."""

    constraints: Constraints
    scope: tuple[str, ...]
    root: Path
    directory: Path

    @property
    def has_globs(self) -> bool:
        limits = self.constraints
        return bool(limits.allowed_globs or limits.forbidden_globs or self.scope)

    def local(self, path: str) -> str:
        if self.root == self.directory:
            return path
        return os.path.relpath(self.root / path, self.directory)

    def objection(self, path: str) -> str | None:
        """Why this file may not change, if it may not."""
        local = self.local(path)
        if matches(local, self.constraints.forbidden_globs):
            return "it matches a forbidden glob"
        for globs in (self.constraints.allowed_globs, self.scope):
            if globs and not matches(local, globs):
                return "it is outside the allowed files"
        return None

    def watch(self, globs: Sequence[str]) -> Watch | None:
        return partial(self._matching, globs) if globs else None

    def _matching(self, globs: Sequence[str], paths: Sequence[str]) -> list[str]:
        """The matches among these files and in these folders, which end in a slash."""
        stems = [re.split(r"[*?\[{]", _normal(glob))[0] for glob in globs]
        files = [path for path in paths if not path.endswith("/")]
        for folder in filter(lambda path: path.endswith("/"), paths):
            local = self.local(folder).rstrip("/") + "/"
            if any(local.startswith(stem) or stem.startswith(local) for stem in stems):
                for parent, folders, names in os.walk(self.root / folder):
                    folders[:] = [name for name in folders if name != ".git"]
                    relative = os.path.relpath(parent, self.root)
                    files += [f"{relative}/{name}" for name in names if name != ".git"]
        return [path for path in files if matches(self.local(path), globs)]

    def glob_tickets(self, changes: Sequence[Change]) -> list[RepairTicket]:
        breaches = [(c.path, why) for c in changes if (why := self.objection(c.path))]
        return [
            RepairTicket(
                issue_id=f"file-{number}",
                kind="file_contract",
                message=f"This file was changed, but {why}.",
                file=printable_path(self.local(path)),
                hint="Put it back exactly as it was, or delete it if it is new.",
            )
            for number, (path, why) in enumerate(breaches[:MAX_FILE_TICKETS], 1)
        ]

    def size_tickets(self, files: int, diff_bytes: int) -> list[RepairTicket]:
        limits = [
            ("max_changed_files", self.constraints.max_changed_files, files, "changed files"),
            ("max_diff_bytes", self.constraints.max_diff_bytes, diff_bytes, "bytes of diff"),
        ]
        return [
            RepairTicket(
                issue_id=kind.replace("_", "-"),
                kind=kind,
                message=f"There are {actual} {unit}, and the limit is {limit}.",
                hint="Make the change smaller.",
            )
            for kind, limit, actual, unit in limits
            if limit is not None and actual > limit
        ]


def matches(path: str, globs: Sequence[str]) -> bool:
    """`*` stays within a folder and `**` crosses them. A plain folder name covers its files."""
    if not globs:
        return False
    from wcmatch import glob

    patterns = [_normal(pattern) for pattern in globs]
    patterns += [f"{pattern}/**" for pattern in patterns if "*" not in pattern.rpartition("/")[2]]
    return glob.globmatch(path, patterns, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE)


def _normal(pattern: str) -> str:
    pattern = posixpath.normpath(pattern).lstrip("/")
    return "**" if pattern in ("", ".") else pattern
