"""Moves a worktree or clone from one commit to another, and overwrites nobody's file.

`git reset --hard` would overwrite git-ignored files, and if it is killed, a half-written file
cannot be told from an edit. Here each file is whole at every moment, and the branch moves last.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from gateway.host.subprocesses import delete_tree
from gateway.host.workspace.changes.change import ABSENT, Change, is_submodule
from gateway.host.workspace.changes.checkpoints import Checkpoints
from gateway.host.workspace.git.repo import nul_terminated
from gateway.host.workspace.own_checkout import OwnCheckout


@asynccontextmanager
async def open_move(own: OwnCheckout, start: str, target: str) -> AsyncIterator[Move]:
    """Work out what differs between the two commits. The caller holds the checkout's lock."""
    commands = own.view.commands
    # A sandbox cannot download a large file, which must not make the move fail.
    offline = replace(commands, env={**commands.env, "GIT_LFS_SKIP_SMUDGE": "1"})
    scratch = own.host_files / "move"
    checkpoints = Checkpoints(replace(own.view, commands=offline), scratch)
    try:
        changes = await checkpoints.objects.changes_between(start, target)
        yield Move(own, target, checkpoints, changes)
    finally:
        await delete_tree(scratch)


@dataclass(frozen=True)
class Move:
    own: OwnCheckout
    target: str
    checkpoints: Checkpoints
    changes: list[Change]

    async def files_in_the_way(self) -> list[str]:
        """The files that it would replace or delete, and whose contents neither commit has."""
        files = [change for change in self.changes if change.saved]
        now = await self.checkpoints.read([change.path for change in files])
        paths = {path for path, before, after in files if now[path] not in (before, after)}
        forwards = [change.inverse() for change in files]
        paths.update(await asyncio.to_thread(self.checkpoints.in_the_way, forwards))
        paths.update(change.path for change in self.changes if self._displaces_submodule(change))
        return sorted(paths)

    async def write_files(self, *, keep: Collection[str]) -> None:
        """Write the target's files, but for those in `keep`. If cut short, it can be repeated."""
        wanted = [change for change in self.changes if change.saved and change.path not in keep]
        await self.checkpoints.restore([change.inverse() for change in wanted])

    async def move_branch(self) -> None:
        repo = self.own.repo
        # Without its empty folder, a new submodule would count as deleted.
        if folders := [change.path for change in self.changes if is_submodule(change.after)]:
            await repo.commands.run(["mkdir", "-p", "--", *folders], repo.root)
        await repo.git("reset", "--quiet", self.target, "--", writable=repo.history_paths)

    async def unfetched(self) -> list[str]:
        """What the move does not download: changed submodules, and changed Git LFS files."""
        present = [change.path for change in self.changes if change.after != ABSENT]
        listing = await self.own.view.run(
            "check-attr", "-z", "--stdin", "filter", stdin=nul_terminated(present)
        )
        fields = os.fsdecode(listing.stdout).split("\0")  # path, attribute and value for each
        filters = zip(fields[::3], fields[2::3], strict=False)
        large_files = [path for path, name in filters if name == "lfs"]
        submodules = [change.path for change in self.changes if is_submodule(change.after)]
        return sorted([*large_files, *submodules])

    def _displaces_submodule(self, change: Change) -> bool:
        """Whether a submodule goes, or comes where something else is."""
        if is_submodule(change.before):
            return not is_submodule(change.after)
        place = self.own.repo.root / change.path
        is_taken = any(place.glob("*")) if place.is_dir() else os.path.lexists(place)
        return is_submodule(change.after) and is_taken
