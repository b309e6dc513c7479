"""Git's own records of our worktrees, in `.git/worktrees` of the operator's repository.

They do not bear concurrent changes, so whoever changes one locks the folder of our worktrees.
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
    if git_dir := record_of(main, path):
        repo = Repo(path, git_dir, main.common_dir, main.commands)
        return Worktree(repo, main.unconfined(), branch_of(path))
    return None


def record_of(main: Repo, path: Path) -> Path | None:
    """The repository's record of the worktree at `path`, which a confined agent cannot write."""
    records = main.common_dir / "worktrees"
    # A record is named after its folder, unless that name was taken.
    for pattern in (f"{path.name}/gitdir", "*/gitdir"):
        for link in records.glob(pattern):
            with suppress(FileNotFoundError):  # another worktree's record, pruned just now
                git_file = link.parent / link.read_text().strip()
                if git_file.parent.resolve() == path:
                    return link.parent
    return None


def clear_half_records(main: Repo, layout: DataLayout) -> None:
    """Delete what a kill during our `git worktree add` has left. It can break any `git fetch`.

    This blocks. The operator's own worktrees are left alone, whatever their state.
    """
    for record in list(main.common_dir.glob("worktrees/*/")):
        path = layout.worktree(main.root, record.name)
        if git_file := read_short_file(record, record / "gitdir"):
            named = (record / git_file).parent.resolve()
            is_ours = named.parent == path.parent
            path = named
        else:
            is_ours = path.is_dir() or layout.host_files_of(path).is_dir()
        if is_ours and not _is_whole(record):
            shutil.rmtree(record)
            log.warning("deleted half a record of a worktree", path=str(record))


def _is_whole(record: Path) -> bool:
    def content(name: str) -> str:
        return read_short_file(record, record / name)

    # Git writes `locked` first and deletes it last. Meanwhile HEAD may be a row of zeros.
    is_being_made = content("locked") == "initializing"
    return (
        bool(content("gitdir") and content("commondir") and content("HEAD").strip("0"))
        and not is_being_made
    )
