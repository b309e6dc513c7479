"""Keeps the contents of files as git objects, without ever writing to the repository."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from gateway.host.workspace.changes import ABSENT, Change, Entry, git_entry
from gateway.host.workspace.git import Repo
from gateway.host.workspace.storage import writing

_PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", "--no-color")


class ObjectStore:
    """Git reads the repository's objects, but writes new ones to `folder`.

    Each operation gets a temporary index, so the checkout's own index stays as it is too.
    """

    def __init__(self, repo: Repo, folder: Path) -> None:
        self._repo = repo
        self._folder = folder

    async def save(self, paths: Collection[str]) -> dict[str, Entry]:
        """Copy these files in. One that has just vanished is left out of the result."""
        listed = _nul_terminated(paths)
        with self._temporary_index() as index:
            await self._git(
                index, "update-index", "--add", "--remove", "-z", "--stdin", stdin=listed
            )
            listing = await self._git(index, "ls-files", "--stage", "-z")
        entries = {}
        for line in filter(None, os.fsdecode(listing).split("\0")):
            description, path = line.split("\t", 1)
            mode, object_id, _stage = description.split(" ")
            entries[path] = git_entry(mode, object_id)
        return entries

    async def check_out(self, entries: Mapping[str, Entry]) -> None:
        """Write these files into the checkout, over whatever is there."""
        with self._temporary_index() as index:
            await self._fill(index, entries)
            await self._git(index, "checkout-index", "--all", "--force")

    async def diff(
        self, before: Mapping[str, Entry], after: Mapping[str, Entry], *options: str
    ) -> bytes:
        trees = [await self._write_tree(before), await self._write_tree(after)]
        with self._temporary_index() as index:
            return await self._git(index, "diff-tree", "-r", "-M", *_PLAIN_DIFF, *options, *trees)

    async def changes_between(self, old_commit: str, new_commit: str) -> list[Change]:
        """An empty string stands for the time before the first commit."""
        old_tree = old_commit or await self._write_tree({})
        new_tree = new_commit or await self._write_tree({})
        with self._temporary_index() as index:
            output = await self._git(index, "diff-tree", "-r", "-z", old_tree, new_tree)
        # Two fields for each file: ":OLD_MODE NEW_MODE OLD_OBJECT NEW_OBJECT STATUS", and its path.
        fields = os.fsdecode(output).split("\0")
        changes = []
        for description, path in zip(fields[::2], fields[1::2], strict=False):
            old_mode, new_mode, old_id, new_id, _status = description.removeprefix(":").split(" ")
            changes.append(Change(path, git_entry(old_mode, old_id), git_entry(new_mode, new_id)))
        return changes

    async def _write_tree(self, entries: Mapping[str, Entry]) -> str:
        with self._temporary_index() as index:
            await self._fill(index, entries)
            tree = await self._git(index, "write-tree")
        return tree.decode().strip()

    async def _fill(self, index: Path, entries: Mapping[str, Entry]) -> None:
        lines = [f"{entry}\t{path}" for path, entry in entries.items() if entry != ABSENT]
        await self._git(index, "update-index", "-z", "--index-info", stdin=_nul_terminated(lines))

    @contextmanager
    def _temporary_index(self) -> Iterator[Path]:
        with writing("a checkpoint"):
            (self._folder / "objects").mkdir(parents=True, exist_ok=True)
            temporary = tempfile.TemporaryDirectory(dir=self._folder)
        with temporary as folder:
            yield Path(folder) / "index"

    async def _git(self, index: Path, *args: str, stdin: bytes = b"") -> bytes:
        env = {
            "GIT_INDEX_FILE": str(index),
            "GIT_OBJECT_DIRECTORY": str(self._folder / "objects"),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": _quoted(self._repo.common_dir / "objects"),
            "GIT_CONFIG_PARAMETERS": "'core.splitIndex=false' 'core.safecrlf=false'",
        }
        return await self._repo.git(*args, env=env, stdin=stdin, writable=[self._folder])


def _quoted(path: Path) -> str:
    """Git would split a path at any colon, unless it is quoted as in C."""
    escaped = str(path).replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


def _nul_terminated(items: Collection[str]) -> bytes:
    return b"".join(os.fsencode(item) + b"\0" for item in items)
