"""Gives a new worktree or clone its submodules and its large files."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from gateway.host.errors import HostError
from gateway.host.layout import DataLayout
from gateway.host.workspace.clones.source import Source
from gateway.host.workspace.filling.downloads import Origin, open_origin
from gateway.host.workspace.filling.large_files import fill_large_files, store_of, uses_large_files
from gateway.host.workspace.filling.room import downloading
from gateway.host.workspace.filling.submodules import fill_submodule, list_submodules
from gateway.host.workspace.git.branches import DefaultBranch
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.reporter import Reporter

_MAX_DEPTH = 5  # of submodules in submodules


async def complete_checkout(
    layout: DataLayout,
    repo: Repo,
    source: Source,
    default: DefaultBranch,
    lender: Path,
    reporter: Reporter,
) -> None:
    """Fetch the submodules and Git LFS files, and tell the thread of any that cannot be had.

    No agent may be at work in `repo`. `lender` is a git folder that has the commit of `repo`, and
    that no agent can write.
    """
    if await uses_large_files(repo):
        store_of(layout, repo).mkdir(exist_ok=True)  # in a sandbox, git fails without one
    elif not _has_submodules(repo):
        return
    cache = layout.downloads_for(repo.root)
    cache.mkdir(parents=True, exist_ok=True)
    os.utime(cache)
    scratch = layout.host_files_of(repo.root) / "origin.git"
    completion = _Completion(layout, repo.root, cache, reporter)
    try:
        async with open_origin(source, default.remote, default.name, lender, scratch) as origin:
            await completion.complete(repo, origin, depth=0)
    except HostError as error:
        reporter.notice(f"Submodules and Git LFS files could not be fetched. {error}")


def _has_submodules(repo: Repo) -> bool:
    return os.path.lexists(repo.root / ".gitmodules")


@dataclass(frozen=True)
class _Completion:
    layout: DataLayout
    top: Path
    cache: Path
    reporter: Reporter

    async def complete(self, repo: Repo, origin: Origin, depth: int) -> None:
        if await uses_large_files(repo):
            await self._fill_large_files(repo, origin)
        if depth < _MAX_DEPTH and _has_submodules(repo):
            await self._fill_submodules(repo, origin, depth)

    async def _fill_large_files(self, repo: Repo, origin: Origin) -> None:
        work = fill_large_files(repo, origin, self.cache / "lfs", store_of(self.layout, repo))
        try:
            await downloading(work, "large files", self.cache, self.reporter)
        except (HostError, OSError) as error:
            place = f" in `{repo.root.relative_to(self.top)}`" if origin.is_submodule else ""
            self.reporter.notice(f"Git LFS files{place} may be only pointers. {error}")

    async def _fill_submodules(self, repo: Repo, origin: Origin, depth: int) -> None:
        draft = self.layout.host_files_of(self.top) / "submodule.git"
        for submodule in await list_submodules(repo, origin):
            name = f"the submodule `{(repo.root / submodule.path).relative_to(self.top)}`"
            work = fill_submodule(repo, origin, submodule, self.cache, draft)
            try:
                inner, its_origin = await downloading(work, name, self.cache, self.reporter)
                await self.complete(inner, its_origin, depth + 1)
            except (HostError, OSError) as error:
                self.reporter.notice(f"Could not fill {name}. {error}")
        if repo.git_dir == repo.common_dir:  # a worktree's config is the operator's
            await repo.run("submodule", "--quiet", "init")
