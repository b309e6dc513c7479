"""Finds the directory in which a run works, and makes a worktree for it if one is wanted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gateway.host.errors import HostError
from gateway.host.layout import DataLayout
from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.branches import default_branch
from gateway.host.workspace.contract import Contract, can_write
from gateway.host.workspace.git import Repo
from gateway.host.workspace.reporter import Reporter
from gateway.host.workspace.workspace import Workspace
from gateway.host.workspace.worktrees import Worktree, Worktrees
from gateway.model.runner import ONLY_LOOK, RunSpec


@dataclass(frozen=True, kw_only=True)
class WorkspaceLocator:
    default_directory: Path
    layout: DataLayout
    worktrees: Worktrees
    private: Sequence[Path]  # as in `Workspace`

    async def locate(self, spec: RunSpec, reporter: Reporter, commands: CommandRunner) -> Workspace:
        """A job that only looks neither makes a worktree nor waits for one.

        `commands` is the run's own, and starts every program that the run needs.
        """
        directory = self._configured_directory(spec)
        repo = Repo.find(directory, commands, below=self.layout.real_root)
        is_trusted = not commands.confine or self._vet(directory, repo, spec, reporter)

        worktree = None
        awaits_worktree = False
        if repo and spec.worktree and is_trusted:
            if spec.job in ONLY_LOOK:
                worktree = self.worktrees.find(repo, spec.conversation)
                awaits_worktree = not worktree and bool((await default_branch(repo)).refs)
            else:
                worktree = await self._open_worktree(repo, spec, reporter)
            if worktree:
                # The workspace may be a subfolder. Work in the same one of the worktree.
                directory = worktree.repo.root / directory.relative_to(repo.root)
                directory.mkdir(parents=True, exist_ok=True)
                repo = worktree.repo

        root = repo.root if repo else directory
        return Workspace(
            directory=directory,
            root=root,
            repo=repo,
            worktree=worktree,
            awaits_worktree=awaits_worktree,
            contract=Contract(spec.constraints, spec.scope, root, directory),
            conversation=spec.conversation,
            commands=commands,
            layout=self.layout,
            private=self.private,
        )

    async def _open_worktree(
        self, main: Repo, spec: RunSpec, reporter: Reporter
    ) -> Worktree | None:
        worktree = await self.worktrees.open(main, spec.conversation, reporter)
        if not worktree:
            reporter.notice("The repository has no commit yet, so there is no worktree for this.")
        return worktree

    def _configured_directory(self, spec: RunSpec) -> Path:
        """A missing directory is created only if it is one of our own, under DATA_DIR."""
        directory = Path(spec.workspace or self.default_directory).resolve()
        if not directory.is_dir():
            if not directory.is_relative_to(self.layout.real_root):
                raise HostError(
                    f"The workspace `{directory}` is not a directory on this host. "
                    "Create it, or correct WORKSPACE_DIR or the channel's `workspace`."
                )
            directory.mkdir(parents=True, exist_ok=True)
        return directory

    def _vet(self, directory: Path, repo: Repo | None, spec: RunSpec, reporter: Reporter) -> bool:
        """Return False if a confined agent may have made the repository in this directory.

        Making a worktree runs git outside the sandbox, where such a repository's config would be
        a way out. The sandbox guards a `.git` that exists. Where there is none, this leaves a mark
        to record that an agent had the chance to make one.
        """
        mark = self.layout.unvetted_mark(directory)
        has_own_repository = repo is not None and repo.root == directory
        if not has_own_repository:
            if can_write(spec):
                mark.parent.mkdir(exist_ok=True)
                mark.touch()
            return True
        if spec.worktree and mark.exists():
            reporter.notice(
                f"No worktree was made: an agent may have created the repository in `{directory}`. "
                f"To allow worktrees, check its git config and remotes, then delete `{mark}`."
            )
            return False
        return True
