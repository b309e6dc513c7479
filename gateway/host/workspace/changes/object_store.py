"""Keeps the contents of files as git objects, without ever writing to the repository."""

from __future__ import annotations

import asyncio
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

from backends.beneath import open_beneath
from gateway.host.workspace.changes.change import (
    ABSENT,
    Change,
    Entry,
    git_entry,
    is_plain_file,
    mode_of,
    object_of,
    read_raw_diff,
)
from gateway.host.workspace.changes.shared_contents import MIN_SHARED_BYTES, SharedContents
from gateway.host.workspace.git.config import config_parameters
from gateway.host.workspace.git.repo import Repo, alternates_variable, nul_terminated
from gateway.host.workspace.storage import writing

_PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", "--no-color")
_MAX_PATH_ARGUMENTS = 200

Side = Literal["ours", "theirs"]


class ObjectStore:
    """Git reads the repository's objects, but writes new ones to `folder`.

    Each operation gets a temporary index, so the checkout's own index stays as it is too.
    """

    def __init__(self, repo: Repo, folder: Path, shared: SharedContents | None = None) -> None:
        self._repo = repo
        self._folder = folder
        self._shared = shared

    async def save(self, sizes: Mapping[str, int]) -> dict[str, Entry]:
        """Save these files, given with their sizes. One that has just vanished is left out."""
        shared = self._shared
        large = [path for path, size in sizes.items() if size >= MIN_SHARED_BYTES]
        if not shared or not large:
            return await self._add(sizes)

        # Git would write a shared object anew each time, since it cannot touch a read-only file.
        hashed = large[:_MAX_PATH_ARGUMENTS]
        entries = await self._add(sizes.keys() - large, only_hashed=hashed)
        new = [path for path in large if not _is_saved(entries.get(path, ABSENT), shared)]
        if new:
            entries = {path: entries[path] for path in entries.keys() - new}
            added = await self._add(new)
            for object_id in filter(None, map(object_of, added.values())):
                await asyncio.to_thread(shared.take_over, self._folder / "objects", object_id)
            entries.update(added)
        return entries

    async def check_out(self, entries: Mapping[str, Entry], folder: str) -> None:
        """Write these files below a folder of the checkout, whose name ends in a slash."""
        with self._temporary_index() as index:
            await self._fill(index, entries)
            await self._git(index, "checkout-index", "--all", "--force", f"--prefix={folder}")

    async def diff(
        self, before: Mapping[str, Entry], after: Mapping[str, Entry], *options: str
    ) -> bytes:
        with self._temporary_index() as index:
            return await self._diff(index, before, after, *options)

    async def open_patch(self, before: Mapping[str, Entry], after: Mapping[str, Entry]) -> BinaryIO:
        """The patch as a file that has no name, since it may be too large to keep in memory."""
        with self._temporary_index() as index:
            patch = index.with_name("patch")
            await self._diff(index, before, after, "--patch", f"--output={patch}")
            return open_beneath(patch.parent, patch)

    async def changes_between(self, old_commit: str, new_commit: str) -> list[Change]:
        """What differs between two commits. An empty string stands for a repository with none."""
        old_tree = old_commit or await self._write_tree({})
        new_tree = new_commit or await self._write_tree({})
        with self._temporary_index() as index:
            output = await self._git(index, "diff-tree", "-r", "-z", old_tree, new_tree)
        return read_raw_diff(output)

    async def entries_in(self, commit: str, paths: Collection[str]) -> dict[str, Entry]:
        """How these files are in the commit."""
        entries = dict.fromkeys(paths, ABSENT)
        names = list(paths)
        for first in range(0, len(names), _MAX_PATH_ARGUMENTS):
            some = names[first : first + _MAX_PATH_ARGUMENTS]
            with self._temporary_index() as index:
                listing = await self._git(index, "ls-tree", "-z", commit, "--", *some)
            for line in filter(None, os.fsdecode(listing).split("\0")):
                description, path = line.split("\t", 1)
                mode, kind, object_id = description.split(" ")
                if kind != "tree":
                    entries[path] = git_entry(mode, object_id)
        return entries

    async def lost_among(self, entries: Iterable[Entry]) -> set[Entry]:
        """The entries whose contents were only in the repository, and have been deleted there."""
        by_entry = {entry: object_of(entry) for entry in entries if object_of(entry)}
        ids = "".join(f"{object_id}\n" for object_id in by_entry.values()).encode()
        with self._temporary_index() as index:
            listing = await self._git(index, "cat-file", "--batch-check", stdin=ids)
        lines = set(listing.decode().splitlines())
        return {entry for entry, name in by_entry.items() if f"{name} missing" in lines}

    async def contents(self, entry: Entry) -> bytes:
        with self._temporary_index() as index:
            return await self._git(index, "cat-file", "blob", object_of(entry))

    async def merge(
        self, ancestor: Entry, ours: Entry, theirs: Entry, *, favour: Side | None = None
    ) -> Entry | None:
        """The file with both sides' changes. None if they conflict, and `favour` cannot help."""
        if theirs in (ancestor, ours):
            return ours
        if ours == ancestor:
            return theirs
        if not is_plain_file(ours) or not is_plain_file(theirs):
            return None
        versions = {
            "ours": await self.contents(ours),
            "ancestor": await self.contents(ancestor) if is_plain_file(ancestor) else b"",
            "theirs": await self.contents(theirs),
        }
        with self._temporary_index() as index:
            files = [index.with_name(name) for name in versions]
            with writing("a checkpoint"):
                for file in files:
                    await asyncio.to_thread(file.write_bytes, versions[file.name])
            options = [f"--{favour}"] if favour else []
            merging = await self._repo.run(
                "merge-file", *options, *map(str, files), writable=[index.parent]
            )
            if merging.returncode:
                return None
            saved = await self._git(index, "hash-object", "-w", "--no-filters", str(files[0]))
        mode = mode_of(theirs if mode_of(ours) == mode_of(ancestor) else ours)
        return git_entry(mode, saved.decode().strip())

    async def _add(
        self, paths: Collection[str], only_hashed: Sequence[str] = ()
    ) -> dict[str, Entry]:
        # Each option holds for the paths after it.
        options = ["--add", "--remove", "--info-only", *(f"./{path}" for path in only_hashed)]
        options += ["--no-info-only", "-z", "--stdin"]
        with self._temporary_index() as index:
            await self._git(index, "update-index", *options, stdin=nul_terminated(paths))
            listing = await self._git(index, "ls-files", "--stage", "-z")
        entries = {}
        for line in filter(None, os.fsdecode(listing).split("\0")):
            description, path = line.split("\t", 1)
            mode, object_id, _stage = description.split(" ")
            entries[path] = git_entry(mode, object_id)
        return entries

    async def _diff(
        self, index: Path, before: Mapping[str, Entry], after: Mapping[str, Entry], *options: str
    ) -> bytes:
        trees = [await self._write_tree(before), await self._write_tree(after)]
        return await self._git(index, "diff-tree", "-r", "-M", *_PLAIN_DIFF, *options, *trees)

    async def _write_tree(self, entries: Mapping[str, Entry]) -> str:
        with self._temporary_index() as index:
            await self._fill(index, entries)
            tree = await self._git(index, "write-tree")
        return tree.decode().strip()

    async def _fill(self, index: Path, entries: Mapping[str, Entry]) -> None:
        lines = [f"{entry}\t{path}" for path, entry in entries.items() if entry != ABSENT]
        await self._git(index, "update-index", "-z", "--index-info", stdin=nul_terminated(lines))

    @contextmanager
    def _temporary_index(self) -> Iterator[Path]:
        with writing("a checkpoint"):
            (self._folder / "objects").mkdir(parents=True, exist_ok=True)
            temporary = tempfile.TemporaryDirectory(dir=self._folder)
        with temporary as folder:
            yield Path(folder) / "index"

    async def _git(self, index: Path, *args: str, stdin: bytes = b"") -> bytes:
        objects = self._folder / "objects"
        env = {
            "GIT_INDEX_FILE": str(index),
            "GIT_OBJECT_DIRECTORY": str(objects),
            **config_parameters([("core.splitIndex", "false"), ("core.safecrlf", "false")]),
            **alternates_variable(self._repo.common_dir),
        }
        if self._shared and self._shared.folder.is_dir():
            for name, folder in alternates_variable(self._shared.folder).items():
                env[name] += f"{os.pathsep}{folder}"
        # Not the whole folder: git may run an agent's filter, and the undo log is in there too.
        return await self._repo.git(*args, env=env, stdin=stdin, writable=[objects, index.parent])


def _is_saved(entry: Entry, shared: SharedContents) -> bool:
    object_id = object_of(entry)
    return bool(object_id) and shared.renew(object_id)
