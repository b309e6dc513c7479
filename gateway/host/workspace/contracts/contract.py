"""The file contract: which files a turn may change, and how large the change may be."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from backends.types import Access
from gateway.host.workspace.changes.change import Change
from gateway.host.workspace.changes.checkpoints import Watch
from gateway.model.runner import Constraints, RepairTicket, RunSpec
from gateway.text import printable_path

MAX_FILE_TICKETS = 30
_WILDCARD = re.compile(r"[*?\[{]")


def can_write(spec: RunSpec) -> bool:
    return spec.access in (Access.ASK, Access.AUTO, Access.FULL)


def limits_files(spec: RunSpec) -> bool:
    return spec.constraints != Constraints() or bool(spec.scope)


def has_contract(spec: RunSpec) -> bool:
    """Whether the run's changes will be checked, against limits or by the check command."""
    return can_write(spec) and (limits_files(spec) or bool(spec.check_command))


@dataclass(frozen=True)
class Contract:
    """Globs are relative to `directory`, as the agent sees its files. Paths are from `root`."""

    constraints: Constraints
    scope: tuple[str, ...]
    root: Path
    directory: Path

    @property
    def has_globs(self) -> bool:
        return bool(self.constraints.forbidden_globs) or any(self._allowed_lists)

    @property
    def _allowed_lists(self) -> tuple[tuple[str, ...], ...]:
        """The lists of allowed globs. A file must match each list that is not empty."""
        return self.constraints.allowed_globs, self.constraints.also_allowed_globs, self.scope

    def local_path(self, path: str) -> str:
        """The path as the agent would name it."""
        if self.root == self.directory:
            return path
        return os.path.relpath(self.root / path, self.directory)

    def objection(self, path: str) -> str | None:
        """Why this file may not change, if it may not."""
        local_path = self.local_path(path)
        if matches(local_path, self.constraints.forbidden_globs):
            return "it matches a forbidden glob"
        for globs in self._allowed_lists:
            if globs and not matches(local_path, globs):
                return "it is outside the allowed files"
        return None

    def breaches(self, changes: Sequence[Change]) -> list[Change]:
        return [change for change in changes if self.objection(change.path)]

    def glob_tickets(self, changes: Sequence[Change]) -> list[RepairTicket]:
        return [
            RepairTicket(
                issue_id=f"file-{number}",
                kind="file_contract",
                message=f"This file was changed, but {self.objection(breach.path)}.",
                file=printable_path(self.local_path(breach.path)),
                hint="Put it back exactly as it was, or delete it if it is new.",
            )
            for number, breach in enumerate(self.breaches(changes)[:MAX_FILE_TICKETS], 1)
        ]

    def size_tickets(self, files: int, diff_bytes: int) -> list[RepairTicket]:
        max_files = self.constraints.max_changed_files
        max_bytes = self.constraints.max_diff_bytes
        tickets = []
        if max_files is not None and files > max_files:
            tickets.append(_too_large("max_changed_files", f"{files} changed files", max_files))
        if max_bytes is not None and diff_bytes > max_bytes:
            tickets.append(_too_large("max_diff_bytes", f"{diff_bytes} bytes of diff", max_bytes))
        return tickets

    def watch(self, globs: Sequence[str]) -> Watch | None:
        """A `Watch` that adds to a checkpoint the git-ignored files which match these globs."""
        return partial(self._matching_files, globs) if globs else None

    def _matching_files(self, globs: Sequence[str], paths: Sequence[str]) -> list[str]:
        """The matches among these files and in these folders, which end in a slash."""
        files = [path for path in paths if not path.endswith("/")]
        for path in paths:
            if path.endswith("/") and self._may_hold_a_match(path, globs):
                files += self._files_in(path)
        return [path for path in files if matches(self.local_path(path), globs)]

    def _may_hold_a_match(self, folder: str, globs: Sequence[str]) -> bool:
        """Judge by how the globs begin, which spares us a walk through all of `node_modules`."""
        local_folder = self.local_path(folder).rstrip("/") + "/"
        for pattern in globs:
            fixed_start = _WILDCARD.split(_normalised(pattern))[0]
            if local_folder.startswith(fixed_start) or fixed_start.startswith(local_folder):
                return True
        return False

    def _files_in(self, folder: str) -> Iterator[str]:
        for parent, subfolders, names in os.walk(self.root / folder):
            if ".git" in subfolders:
                subfolders.remove(".git")
            parent_from_root = os.path.relpath(parent, self.root)
            for name in names:
                if name != ".git":
                    yield f"{parent_from_root}/{name}"


def matches(path: str, globs: Sequence[str]) -> bool:
    """`*` stays within a folder and `**` crosses them. A plain folder name covers its files."""
    return bool(globs) and _matcher(tuple(globs))(path)


@lru_cache
def _matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """Compile the globs once, since that costs many times as much as matching a path."""
    from wcmatch import glob  # slow to import, and most runs have no contract

    patterns = [_normalised(pattern) for pattern in globs]
    folders = [pattern for pattern in patterns if "*" not in posixpath.basename(pattern)]
    patterns += [f"{folder}/**" for folder in folders]
    return glob.compile(patterns, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE).match


def _normalised(pattern: str) -> str:
    pattern = posixpath.normpath(pattern).lstrip("/")
    return "**" if pattern in ("", ".") else pattern


def _too_large(kind: str, amount: str, limit: int) -> RepairTicket:
    return RepairTicket(
        issue_id=kind.replace("_", "-"),
        kind=kind,
        message=f"There are {amount}, and the limit is {limit}.",
        hint="Make the change smaller.",
    )
