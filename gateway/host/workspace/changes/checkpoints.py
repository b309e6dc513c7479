"""Snapshots of a checkout, the changes since one of them, and putting files back.

A checkpoint is HEAD plus the files that differ from it, so it costs one `git status`. Their
contents go to an object store of our own: the repository is never written to.
"""

from __future__ import annotations

import asyncio
import os
import stat
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from gateway.host.errors import HostError
from gateway.host.subprocesses import failure
from gateway.host.workspace.changes.change import (
    ABSENT,
    MAX_SAVED_BYTES,
    NESTED_REPOSITORY,
    UNKNOWN,
    Change,
    Entry,
    unsaved_entry,
)
from gateway.host.workspace.changes.git_status import read_status
from gateway.host.workspace.changes.glance import commits_being_merged, reflog_size
from gateway.host.workspace.changes.object_store import ObjectStore
from gateway.host.workspace.changes.shared_contents import SharedContents
from gateway.host.workspace.changes.staging import (
    STAGED_FILES,
    STAGING_FOLDER,
    begin_staging,
    end_staging,
    move_into_place,
)
from gateway.host.workspace.git.repo import Repo, nul_terminated

_REMOVE_FILES = ("xargs", "-0", "rm", "-f", "--")
_REMOVE_FOLDERS = ("xargs", "-0", "rmdir", "--")

# Given git-ignored files and folders, returns the files among them to keep track of all the same.
Watch = Callable[[Sequence[str]], list[str]]


@dataclass(frozen=True)
class Checkpoint:
    head: str  # empty before the first commit
    files: dict[str, Entry] = field(default_factory=dict)  # what may differ from `head`
    committed: dict[str, Entry] = field(default_factory=dict)  # the same paths, in `head`
    ignored: tuple[str, ...] = ()  # what git ignored; folders end in a slash
    taken_ns: int = 0
    merging: tuple[str, ...] = ()  # the commits of a merge that was under way
    reflog_size: int = 0


class Checkpoints:
    """Takes the checkpoints of one checkout. The `private` files and folders are never copied."""

    def __init__(
        self,
        repo: Repo,
        store: Path,
        private: Sequence[Path] = (),
        shared: SharedContents | None = None,
    ) -> None:
        self.objects = ObjectStore(repo, store, shared)
        self._repo = repo
        self._root = repo.root
        inside = [path.relative_to(repo.root) for path in private if repo.root in path.parents]
        self._private_prefixes = (STAGING_FOLDER, *(f"{path}/" for path in inside))

    async def head(self) -> str:
        return await self._repo.head()

    async def take(self, watch: Watch | None = None, also: Collection[str] = ()) -> Checkpoint:
        """Save the files that differ from HEAD, those that `watch` picks, and those in `also`."""
        taken_ns = time.time_ns()
        status = await read_status(self._repo)
        paths = {*status.committed, *also}
        if watch and status.ignored:
            paths.update(await asyncio.to_thread(watch, status.ignored))
        files = await self.read([path for path in paths if not self._is_private(path)])
        return Checkpoint(
            head=status.head,
            files=files,
            committed=status.committed,
            ignored=tuple(status.ignored),
            taken_ns=taken_ns,
            merging=commits_being_merged(self._repo),
            reflog_size=reflog_size(self._repo),
        )

    async def since(self, start: Checkpoint, watch: Watch | None = None) -> list[Change]:
        """What differs now from `start`, whether it was committed, staged or neither."""
        return await self.between(start, await self.take(watch, also=start.files), watch)

    async def between(
        self, start: Checkpoint, now: Checkpoint, watch: Watch | None = None
    ) -> list[Change]:
        """The changes from `start` to `now`, which was just taken with `also=start.files`."""
        # For each side, what was in the working tree overrides what was committed.
        before = dict(now.committed)
        after: dict[str, Entry] = {}
        if now.head != start.head:
            for committed in await self.objects.changes_between(start.head, now.head):
                before[committed.path] = committed.before
                after[committed.path] = committed.after
        before.update(start.files)
        after.update(now.files)

        ignored_at_start = set(start.ignored)
        known_at_start = set(start.files)
        if watch:  # a watched file that `start` lacks did not exist then, ignored or not
            known_at_start.update(await asyncio.to_thread(watch, list(after)))

        changes = []
        for path in sorted(after):
            old = before.get(path, ABSENT)
            if old == ABSENT and path not in known_at_start and _is_under(path, ignored_at_start):
                # Git has stopped ignoring it. It may be someone's own, so it never counts as new.
                if self._changed_ns(path) < start.taken_ns:
                    continue
                old = UNKNOWN
            if old != after[path]:
                changes.append(Change(path, old, after[path]))
        return changes

    async def read(self, paths: Collection[str]) -> dict[str, Entry]:
        """Save these files as they are now, and return their entries."""
        if not paths:
            return {}
        entries, to_save = await asyncio.to_thread(self._survey, paths)
        if to_save:
            entries.update(await self.objects.save(to_save))
        return entries

    async def diff(self, changes: Sequence[Change], *options: str) -> bytes:
        """What `git diff` with these options prints for those of the changes that are saved."""
        before, after = _sides(changes)
        return await self.objects.diff(before, after, *options) if before else b""

    async def open_patch(self, changes: Sequence[Change]) -> BinaryIO:
        return await self.objects.open_patch(*_sides(changes))

    def in_the_way(self, changes: Sequence[Change]) -> list[str]:
        """Other files that `restore` would destroy, where a file and a folder swapped places."""
        at_risk: set[Path] = set()
        for change in changes:
            if change.before == ABSENT:
                continue
            at_risk.update(self._folders_above(change.path))
            target = self._root / change.path
            if not target.is_symlink() and not self._is_behind_link(change.path):
                at_risk.update(target.rglob("*"))
        files = [path for path in at_risk if path.is_symlink() or path.is_file()]
        names = {str(path.relative_to(self._root)) for path in files}
        return sorted(names - {change.path for change in changes})

    async def restore(self, changes: Sequence[Change]) -> None:
        """Put each file back as it was before. The changes must be `saved` ones.

        If this is cut short, each file is in one of its two states, and it can be repeated.
        """
        now = await self.read([change.path for change in changes])
        wanted = {path: before for path, before, _ in changes if now[path] != before}
        to_remove = [path for path, entry in wanted.items() if entry == ABSENT]
        to_write = {path: entry for path, entry in wanted.items() if entry != ABSENT}
        try:
            if to_write:
                await asyncio.to_thread(begin_staging, self._root)
                await self.objects.check_out(to_write, STAGED_FILES)
            if to_remove:
                await self._remove(to_remove)
            await asyncio.to_thread(move_into_place, self._root, to_write)
        except OSError as error:
            raise HostError(f"Could not put files back in `{self._root}`: {error}") from error
        finally:
            await asyncio.to_thread(end_staging, self._root)

    def _survey(self, paths: Collection[str]) -> tuple[dict[str, Entry], dict[str, int]]:
        """Return an entry for each path, and the size of each that needs saving to get its own."""
        entries = dict.fromkeys(paths, ABSENT)
        to_save = {}
        for path in paths:
            target = self._root / path
            try:
                status = os.lstat(target)
            except OSError:
                continue
            if self._is_behind_link(path):
                continue
            if stat.S_ISDIR(status.st_mode):
                if (target / ".git").exists():
                    entries[path] = NESTED_REPOSITORY
            elif _can_save(target, status):
                to_save[path] = status.st_size
            else:
                entries[path] = unsaved_entry(status.st_size, status.st_mtime_ns)
        return entries, to_save

    async def _remove(self, paths: Sequence[str]) -> None:
        """Delete the files, and the folders that this leaves empty.

        It runs inside the sandbox, since a folder can become a link after we have looked.
        """
        for path in paths:
            if self._is_behind_link(path):
                raise HostError(f"`{path}` is behind a symbolic link now. Remove it by hand.")
        commands = self._repo.commands
        removed = await commands.run(_REMOVE_FILES, self._root, stdin=nul_terminated(paths))
        if problem := failure(removed):
            raise HostError(f"New files could not be removed:\n{commands.quote(problem)}")
        # Git keeps no empty folders either. Those that still hold something stay.
        folders = {str(folder) for path in paths for folder in self._folders_above(path)}
        if deepest_first := sorted(folders, reverse=True):
            await commands.run(_REMOVE_FOLDERS, self._root, stdin=nul_terminated(deepest_first))

    def _folders_above(self, path: str) -> list[Path]:
        """The folders between the file and the root, the nearest first."""
        return [self._root / folder for folder in Path(path).parents[:-1]]

    def _is_private(self, path: str) -> bool:
        return f"{path}/".startswith(self._private_prefixes)

    def _is_behind_link(self, path: str) -> bool:
        """Whether a folder on the way to the file has been replaced by a link."""
        folder = (self._root / path).parent
        return Path(os.path.realpath(folder)) != folder or not folder.is_relative_to(self._root)

    def _changed_ns(self, path: str) -> int:
        try:
            return os.lstat(self._root / path).st_ctime_ns
        except OSError:
            return 0


def _sides(changes: Sequence[Change]) -> tuple[dict[str, Entry], dict[str, Entry]]:
    """The files before and after those of the changes that are saved."""
    saved = [change for change in changes if change.saved]
    before = {change.path: change.before for change in saved}
    after = {change.path: change.after for change in saved}
    return before, after


def _can_save(path: Path, status: os.stat_result) -> bool:
    if stat.S_ISLNK(status.st_mode):
        return True
    is_small_file = stat.S_ISREG(status.st_mode) and status.st_size <= MAX_SAVED_BYTES
    return is_small_file and os.access(path, os.R_OK)


def _is_under(path: str, ignored: Collection[str]) -> bool:
    return path in ignored or any(f"{folder}/" in ignored for folder in Path(path).parents)
