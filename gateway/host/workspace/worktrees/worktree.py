"""One conversation's worktree, as jobs use it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from gateway.host.layout import DataLayout
from gateway.host.workspace.git.branches import DefaultBranch, default_branch, fetch_branches
from gateway.host.workspace.git.repo import Connection, Repo
from gateway.host.workspace.push_record import read_push_record

_MAX_REFLOG_ENTRIES = 1_000


@dataclass(frozen=True)
class Worktree:
    """An `OwnCheckout` that shares its history, config and hooks with the operator's."""

    repo: Repo
    main: Repo
    branch: str
    base: str = ""  # as in `Repository`
    forge_branch: str = ""  # as in `Publishing.branch`

    @property
    def view(self) -> Repo:
        return self.repo

    @property
    def host_files(self) -> Path:
        return DataLayout.host_files_of(self.repo.root)

    async def default_branch(self) -> DefaultBranch:
        return await default_branch(self.main, self.base)

    async def pushed_commit(self, remote: str) -> str:
        if shared := read_push_record(self.host_files).shared:
            return await self.repo.commit_of(f"{shared}^{{commit}}")  # git may have collected it
        # The operator's fetches move this ref, so only what the branch has had of it counts.
        tracking = f"refs/remotes/{remote}/{self.forge_branch or self.branch}"
        if not await self.repo.commit_of(tracking):
            return ""
        options = ("--walk-reflogs", f"--max-count={_MAX_REFLOG_ENTRIES}")
        earlier = await self.repo.query("rev-list", *options, f"refs/heads/{self.branch}", "--")
        return await self.repo.query("merge-base", tracking, "HEAD", *earlier.split())

    async def fetch_base(self) -> DefaultBranch:
        default = await self.default_branch()
        await fetch_branches(self.main, default.remote, [default.name])
        return await self.default_branch()

    async def connect(self) -> Connection:
        return Connection(self.main, {})

    async def receive(self, commit: str) -> None:
        """Nothing to do, since a worktree shares its objects with the operator's checkout."""

    async def export(self, commit: str) -> Repo:
        return self.repo

    async def note_shared(self, remote: str, forge_branch: str, commit: str) -> None:
        await self.main.run("update-ref", f"refs/remotes/{remote}/{forge_branch}", commit)
