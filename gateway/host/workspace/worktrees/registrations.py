"""Git's registrations of our worktrees: their folders in the operator's `.git/worktrees`.

Git cannot cope with two changes to them at once. So whoever adds or deletes one holds the lock on
the folder that has our worktrees of that repository.
"""

from __future__ import annotations

import shutil
from contextlib import suppress
from pathlib import Path

import structlog

from gateway.host.layout import DataLayout
from gateway.host.workspace.git.repo import Repo, read_short_file
from gateway.host.workspace.own_checkout import branch_of
from gateway.host.workspace.worktrees.worktree import Worktree

log = structlog.get_logger()


def registered(main: Repo, path: Path) -> Worktree | None:
    """The worktree at `path`, if git knows of one there."""
    if git_dir := registration_of(main, path):
        repo = Repo(path, git_dir, main.common_dir, main.commands)
        return Worktree(repo, main.unconfined(), branch_of(path))
    return None


def registration_of(main: Repo, path: Path) -> Path | None:
    """The git folder of the worktree at `path`, by the repository's own list.

    The worktree's `.git` file is not asked, since an agent can rewrite that.
    """
    registrations = main.common_dir / "worktrees"
    # A registration is named after its folder, unless that name was taken.
    for pattern in (f"{path.name}/gitdir", "*/gitdir"):
        for link in registrations.glob(pattern):
            with suppress(FileNotFoundError):  # another worktree's registration, pruned just now
                git_file = link.parent / link.read_text().strip()
                if git_file.parent.resolve() == path:
                    return link.parent
    return None


def delete_registration(registration: Path) -> None:
    """Have git forget a worktree, and leave its files and its branch alone. This blocks."""
    (registration / "gitdir").unlink()  # first, so that git ignores whatever a kill leaves
    shutil.rmtree(registration)


def clear_half_registrations(main: Repo, layout: DataLayout) -> None:
    """Delete what a kill during our `git worktree add` has left. It can break any `git fetch`.

    This blocks. The operator's own worktrees are left alone, whatever their state.
    """
    for registration in list(main.common_dir.glob("worktrees/*/")):
        path = layout.worktree(main.root, registration.name)
        if git_file := read_short_file(registration, registration / "gitdir"):
            named = (registration / git_file).parent.resolve()
            is_ours = named.parent == path.parent
            path = named
        else:
            is_ours = path.is_dir() or layout.host_files_of(path).is_dir()
        if is_ours and not _is_whole(registration):
            shutil.rmtree(registration)
            log.warning("deleted half a registration of a worktree", path=str(registration))


def _is_whole(registration: Path) -> bool:
    def content(name: str) -> str:
        return read_short_file(registration, registration / name)

    # Git writes `locked` first and deletes it last. Meanwhile HEAD may be a row of zeros.
    is_being_made = content("locked") == "initializing"
    return (
        bool(content("gitdir") and content("commondir") and content("HEAD").strip("0"))
        and not is_being_made
    )
