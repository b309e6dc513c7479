"""Snapshots of a checkout, the changes between two of them, and putting files back.

A checkpoint is HEAD plus the files that differ from it, so it costs one `git status`. Their
contents go to an object store of our own: the repository is never written to.
"""

from __future__ import annotations

import asyncio
import os
import stat
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from gateway.host.errors import HostError
from gateway.host.workspace.git import Repo

MAX_SAVED_BYTES = 64 * 2**20
ABSENT = ""
_UNSAVED = "?"

# A file's state: "MODE OBJECT", ABSENT, or _UNSAVED and a stamp that changes when it does.
Entry = str


@dataclass(frozen=True)
class Checkpoint:
    head: str  # empty before the first commit
    files: Mapping[str, Entry] = field(default_factory=dict)  # what may differ from `head`
    committed: Mapping[str, Entry] = field(default_factory=dict)  # the same paths, in `head`
    ignored: Sequence[str] = ()  # folders end in a slash
    taken_ns: int = 0


@dataclass(frozen=True)
class Change:
    path: str  # from the repository's root
    before: Entry
    after: Entry

    @property
    def saved(self) -> bool:
        """False for nested repositories and huge files, which cannot be shown or put back."""
        return not any(e.startswith((_UNSAVED, "160000")) for e in (self.before, self.after))


# Given git-ignored files and folders, the files in them to keep track of all the same.
Watch = Callable[[Sequence[str]], list[str]]


class Checkpoints:
    def __init__(self, repo: Repo, store: Path, private: Sequence[Path] = ()) -> None:
        self.repo, self.store = repo, store
        inside = [p for p in private if p != repo.root and p.is_relative_to(repo.root)]
        self._private = tuple(f"{path.relative_to(repo.root)}/" for path in inside)

    async def take(self, watch: Watch | None = None, also: Collection[str] = ()) -> Checkpoint:
        taken_ns = time.time_ns()
        status = await self.repo.git(
            *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
            *("--untracked-files=all", "--ignored=matching"),
        )
        head, committed, ignored = _parse_status(os.fsdecode(status))
        watched = await asyncio.to_thread(watch, ignored) if watch and ignored else []
        paths = {*committed, *watched, *also}
        files = await self.read([p for p in paths if not f"{p}/".startswith(self._private)])
        return Checkpoint(head, files, committed, ignored, taken_ns)

    async def since(self, start: Checkpoint, watch: Watch | None = None) -> list[Change]:
        """What differs now, whether it was committed, staged or neither."""
        now = await self.take(watch, also=start.files)
        before = dict(now.committed)
        after: dict[str, Entry] = {}
        if now.head != start.head:
            for path, old, new in await self._between(start.head, now.head):
                before[path], after[path] = old, new
        after.update(now.files)
        before.update(start.files)
        ignored = set(start.ignored)
        covered = set(await asyncio.to_thread(watch, list(after))) if watch else set()
        changes = []
        for path in sorted(after):
            old = before.get(path, ABSENT)
            unseen = old == ABSENT and path not in start.files and path not in covered
            if unseen and _under(path, ignored):
                # No longer ignored. It may be someone's own, so it must never count as new.
                if self._changed_ns(path) < start.taken_ns:
                    continue
                old = _UNSAVED
            if old != after[path]:
                changes.append(Change(path, old, after[path]))
        return changes

    async def head(self) -> str:
        return await self.repo.query("rev-parse", "--quiet", "--verify", "HEAD")

    async def read(self, paths: Collection[str]) -> dict[str, Entry]:
        """Save these files as they are now."""
        if not paths:
            return {}
        entries, plain = await asyncio.to_thread(self._survey, paths)
        if plain:
            with self._scratch_index() as git:
                await git("update-index", "--add", "--remove", "-z", "--stdin", stdin=_list(plain))
                listing = os.fsdecode(await git("ls-files", "--stage", "-z"))
            for line in filter(None, listing.split("\0")):
                facts, path = line.split("\t", 1)
                entries[path] = facts.rsplit(" ", 1)[0]
        return entries

    async def diff(self, changes: Sequence[Change], *options: str) -> bytes:
        saved = [change for change in changes if change.saved]
        if not saved:
            return b""
        old = await self._tree({change.path: change.before for change in saved})
        new = await self._tree({change.path: change.after for change in saved})
        with self._scratch_index() as git:
            plain = ("--no-ext-diff", "--no-textconv", "--no-color")
            return await git("diff-tree", "-r", "-M", *plain, *options, old, new)

    def in_the_way(self, changes: Sequence[Change]) -> list[str]:
        """Other files that `restore` would destroy, where a file and a folder swapped places."""
        root, found = self.repo.root, set[Path]()
        for path in (Path(change.path) for change in changes if change.before != ABSENT):
            found.update(root / folder for folder in path.parents[:-1])
            if not (root / path).is_symlink():
                found.update((root / path).rglob("*"))
        files = {str(p.relative_to(root)) for p in found if p.is_symlink() or p.is_file()}
        return sorted(files - {change.path for change in changes})

    async def restore(self, changes: Sequence[Change]) -> None:
        """Put each file back as it was before. The changes must be `saved` ones."""
        for change in changes:
            if change.before == ABSENT:
                self._remove(change.path)
        if kept := {c.path: c.before for c in changes if c.before != ABSENT}:
            with self._scratch_index() as git:
                await git("update-index", "-z", "--index-info", stdin=_index_info(kept))
                await git("checkout-index", "--all", "--force")

    async def _tree(self, entries: Mapping[str, Entry]) -> str:
        with self._scratch_index() as git:
            await git("update-index", "-z", "--index-info", stdin=_index_info(entries))
            return (await git("write-tree")).decode().strip()

    async def _between(self, old: str, new: str) -> list[tuple[str, Entry, Entry]]:
        trees = [head or await self._tree({}) for head in (old, new)]
        with self._scratch_index() as git:
            fields = os.fsdecode(await git("diff-tree", "-r", "-z", *trees)).split("\0")
        found = []
        for facts, path in zip(fields[::2], fields[1::2], strict=False):
            old_mode, new_mode, old_id, new_id, _ = facts[1:].split(" ")
            found.append((path, _entry(old_mode, old_id), _entry(new_mode, new_id)))
        return found

    @contextmanager
    def _scratch_index(self) -> Iterator[_ScratchGit]:
        (self.store / "objects").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.store) as folder:
            yield _ScratchGit(self.repo, self.store, Path(folder) / "index")

    def _survey(self, paths: Collection[str]) -> tuple[dict[str, Entry], list[str]]:
        entries = dict.fromkeys(paths, ABSENT)
        plain = []
        for path in paths:
            try:
                facts = os.lstat(self.repo.root / path)
            except OSError:
                continue
            if not self._is_direct(path):
                continue
            if stat.S_ISDIR(facts.st_mode):
                if (self.repo.root / path / ".git").exists():
                    entries[path] = f"{_UNSAVED} repository"
            elif stat.S_ISLNK(facts.st_mode) or (
                stat.S_ISREG(facts.st_mode)
                and facts.st_size <= MAX_SAVED_BYTES
                and os.access(self.repo.root / path, os.R_OK)
            ):
                plain.append(path)
            else:
                entries[path] = f"{_UNSAVED} {facts.st_size} {facts.st_mtime_ns}"
        return entries, plain

    def _is_direct(self, path: str) -> bool:
        """A folder on the way may have been replaced by a link to somewhere else."""
        folder = (self.repo.root / path).parent
        return folder.resolve() == folder

    def _changed_ns(self, path: str) -> int:
        try:
            return os.lstat(self.repo.root / path).st_ctime_ns
        except OSError:
            return 0

    def _remove(self, path: str) -> None:
        if not self._is_direct(path):
            raise HostError(f"`{path}` is behind a symbolic link now. Remove it by hand.")
        (self.repo.root / path).unlink(missing_ok=True)
        with suppress(OSError):  # git keeps no empty folders either
            for folder in Path(path).parents[:-1]:
                (self.repo.root / folder).rmdir()


@dataclass(frozen=True)
class _ScratchGit:
    repo: Repo
    store: Path
    index: Path

    async def __call__(self, *args: str, stdin: bytes = b"") -> bytes:
        objects = str(self.repo.common_dir / "objects").replace("\\", "\\\\").replace('"', '\\"')
        env = {
            "GIT_INDEX_FILE": str(self.index),
            "GIT_OBJECT_DIRECTORY": str(self.store / "objects"),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{objects}"',
            "GIT_CONFIG_PARAMETERS": "'core.splitIndex=false' 'core.safecrlf=false'",
        }
        return await self.repo.git(*args, env=env, stdin=stdin, writable=[self.store])


def _parse_status(status: str) -> tuple[str, dict[str, Entry], list[str]]:
    head, committed, ignored = "", dict[str, Entry](), []
    for line in filter(None, status.split("\0")):
        if line.startswith("# branch.oid ") and not line.endswith("(initial)"):
            head = line.split(" ")[2]
        elif line[0] == "1":
            fields = line.split(" ", 8)
            committed[fields[8]] = _entry(fields[3], fields[6])
        elif line[0] == "u":  # in a merge conflict, stage 2 is HEAD's
            fields = line.split(" ", 10)
            committed[fields[10]] = _entry(fields[4], fields[8])
        elif line[0] == "?":
            committed.setdefault(line[2:].rstrip("/"), ABSENT)
        elif line[0] == "!":
            ignored.append(line[2:])
    return head, committed, ignored


def _entry(mode: str, object_id: str) -> Entry:
    return ABSENT if mode == "000000" else f"{mode} {object_id}"


def _under(path: str, ignored: Collection[str]) -> bool:
    return path in ignored or any(f"{folder}/" in ignored for folder in Path(path).parents)


def _list(items: Collection[str]) -> bytes:
    return b"".join(os.fsencode(item) + b"\0" for item in items)


def _index_info(entries: Mapping[str, Entry]) -> bytes:
    return _list([f"{entry}\t{path}" for path, entry in entries.items() if entry != ABSENT])
