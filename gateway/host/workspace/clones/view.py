"""Our own git folder for a clone's files, through which we find what has changed.

The clone's `.git` is the agent's. Its config, its excludes and its index could hide a change, and
its gc could take away what `!undo` needs. The view takes only HEAD from it, with a copy of the
commits that lead there. Git runs on it inside the sandbox, so we follow no link in it either.
"""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import structlog

from backends.files import write_atomically
from backends.process.spawn import Completed
from gateway.host.errors import HostError
from gateway.host.workspace.clones.git_folder import copy_excludes, head_at_a_glance, is_intact
from gateway.host.workspace.clones.mirror import Mirror, Snapshot
from gateway.host.workspace.clones.plumbing import HostRepo, copy_objects
from gateway.host.workspace.clones.source import Source
from gateway.host.workspace.git.repo import OBJECT_ID, Repo, read_short_file
from gateway.host.workspace.lock import DirectoryLock
from gateway.host.workspace.storage import writing

log = structlog.get_logger()

# The conversation's HOME is the agent's too.
_NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull}
_NO_USER_FILES = [("core.excludesFile", os.devnull), ("core.attributesFile", os.devnull)]


async def build_view(draft: HostRepo, source: Source, mirror: Mirror, snapshot: Snapshot) -> None:
    await draft.create(snapshot.object_format, borrows_from=mirror.folder)
    await draft.configure([*_NO_USER_FILES, *source.file_content_settings])
    await copy_excludes(source, draft.git_dir)
    (draft.git_dir / "HEAD").write_text(f"{snapshot.default.refs[-1]}\n")
    if shallow := mirror.shallow_commits():
        (draft.git_dir / "shallow").write_bytes(shallow)


@dataclass(frozen=True)
class View(Repo):
    clone: Repo
    mirror: Mirror
    shared_commits: tuple[str, ...]  # they are in the mirror, so their history needs no copy

    @property
    def last_head(self) -> str:
        """Where the clone's HEAD was when we last looked."""
        return read_short_file(self.git_dir, self.git_dir / "HEAD")

    async def run(
        self,
        *args: str,
        hooks: bool = False,
        writable: Sequence[Path] = (),
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
    ) -> Completed:
        return await super().run(
            *args,
            hooks=hooks,
            writable=[self.git_dir, *writable],
            env={**_NO_USER_CONFIG, **(env or {})},
            stdin=stdin,
        )

    async def head(self) -> str:
        async with self._following_the_clone():
            return self.last_head

    async def status(self, *options: str) -> bytes:
        async with self._following_the_clone():
            # Git may note in our index which files it found unchanged, and is faster next time.
            return await self.git("status", *options, env={"GIT_OPTIONAL_LOCKS": "1"})

    @asynccontextmanager
    async def _following_the_clone(self) -> AsyncIterator[None]:
        with DirectoryLock(self.git_dir.parent, exclusive=True) as lock:
            await lock.acquire()
            (self.git_dir / "index.lock").unlink(missing_ok=True)  # of a git that was killed
            try:
                await self._follow()
            except HostError as error:
                # Files are compared by their contents, so an earlier HEAD gives the same changes.
                log.warning("a clone's HEAD is unreadable", clone=str(self.root), error=str(error))
            if not os.path.lexists(self.git_dir / "index"):
                await self.git("read-tree", "--reset", "HEAD")
            yield

    async def _follow(self) -> None:
        if not is_intact(self.root, self.mirror.folder):
            return
        head = head_at_a_glance(self.root) or await self.clone.head()
        if head == self.last_head or not OBJECT_ID.fullmatch(head):
            return
        known = [self.last_head, *self.shared_commits]
        await copy_objects(self, self.clone.git_dir, [f"{head}^{{commit}}"], known)
        await self.git("read-tree", "--reset", head)
        with writing("a checkpoint"):
            write_atomically(self.git_dir / "HEAD", f"{head}\n".encode())
