"""One conversation's worktree, as jobs use it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from gateway.host.workspace.branches import DefaultBranch, default_branch
from gateway.host.workspace.git import Repo
from gateway.host.workspace.own_checkout import PUSH_ONE_REF
from gateway.host.workspace.push_record import read_push_record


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
        return self.repo.root.with_name(f"{self.repo.root.name}.host")

    async def default_branch(self) -> DefaultBranch:
        return await default_branch(self.main, self.base)

    async def pushed_commit(self, remote: str) -> str:
        if shared := read_push_record(self.host_files).shared:
            return await self.repo.commit_of(f"{shared}^{{commit}}")  # git may have collected it
        return await self.repo.commit_of(
            f"refs/remotes/{remote}/{self.forge_branch or self.branch}"
        )

    async def export(self, commit: str) -> Repo:
        return self.repo

    async def push(self, remote: str, commit: str) -> None:
        refspec = f"{commit}:refs/heads/{self.branch}"
        await self.main.git(*PUSH_ONE_REF, "--", remote, refspec)
