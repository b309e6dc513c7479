"""A branch and a worktree for each conversation that wants one."""

from __future__ import annotations

import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import structlog

from backends.process.tasks import uninterrupted
from gateway.host.errors import HostError
from gateway.host.layout import DataLayout
from gateway.host.retiring import delete_retired, retire
from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.branches import (
    default_branch,
    fetch_branches,
    find_default_branch,
    newer_of,
)
from gateway.host.workspace.git import Repo
from gateway.host.workspace.lock import DirectoryLock
from gateway.host.workspace.own_checkout import branch_of, run_setup_command
from gateway.host.workspace.records import (
    WorktreeRecord,
    read_worktree_record,
    write_worktree_record,
)
from gateway.host.workspace.reporter import Reporter
from gateway.host.workspace.request import CheckoutRequest
from gateway.host.workspace.worktree import Worktree

log = structlog.get_logger()

_MARKER_SUFFIX = ".used"


class Worktrees:
    """Makes worktrees when they are needed, and deletes those that are idle and hold no work.

    Once a worktree is ready, a marker file appears beside it. The marker holds the path of the
    main checkout, and its modification time is that of the worktree's last use.
    """

    def __init__(self, layout: DataLayout) -> None:
        self._layout = layout

    async def open(
        self, main: Repo, request: CheckoutRequest, reporter: Reporter
    ) -> Worktree | None:
        """The conversation's worktree. None while the repository has no commit to branch from."""
        path = self._layout.worktree(main.root, request.conversation)
        worktree = _existing(main, path)
        if not worktree:
            reporter.step("Preparing a worktree")
            worktree = await _create(main, path, request, reporter)
        if not worktree:
            return None
        worktree = replace(worktree, base=request.base, forge_branch=request.forge_branch)
        host_files = self._layout.host_files_of(path)
        record = read_worktree_record(host_files)
        if not record or record.base != request.base:
            record = WorktreeRecord(
                main_checkout=str(main.root),
                base=request.base,
                default_name=(await worktree.default_branch()).name,
            )
            write_worktree_record(host_files, record)

        marker = use_marker(path)
        if not marker.exists():
            with DirectoryLock(path, exclusive=True) as lock:
                await lock.acquire()
                if not marker.exists():  # or another run filled it while we waited
                    await self._fill(worktree, request, reporter)
                    marker.write_bytes(bytes(main.root))
            reporter.step("")
        marker.touch()
        return worktree

    def find(self, main: Repo, request: CheckoutRequest) -> Worktree | None:
        """The conversation's worktree, if it is ready. This makes nothing and waits for nothing."""
        path = self._layout.worktree(main.root, request.conversation)
        worktree = _existing(main, path)
        marker = use_marker(path)
        if not worktree or not marker.exists():
            return None
        marker.touch()
        return replace(worktree, base=request.base, forge_branch=request.forge_branch)

    def base_of(self, worktree: Worktree) -> str:
        """The name of its base branch, found without starting git."""
        record = read_worktree_record(self._layout.host_files_of(worktree.repo.root))
        return worktree.base or (record.default_name if record else "")

    async def prune(self, idle_seconds: float, commands: CommandRunner) -> None:
        folder = self._layout.worktrees
        for marker in list(folder.glob(f"*/*{_MARKER_SUFFIX}")):
            try:
                await self._retire_if_idle(marker, idle_seconds, commands)
            except (HostError, OSError) as error:
                log.warning("worktree not pruned", marker=str(marker), error=str(error))
        await delete_retired(*self._layout.repository_folders())

    async def _fill(self, worktree: Worktree, request: CheckoutRequest, reporter: Reporter) -> None:
        """Check out the files, and run the set-up command.

        If a kill cuts this short it is simply repeated, as no agent works here until it is done.
        """
        repo = worktree.repo
        if not (repo.git_dir / "index").exists():
            (repo.git_dir / "index.lock").unlink(missing_ok=True)
            await repo.git(
                "checkout", "--quiet", "--force", hooks=True, writable=repo.history_paths
            )
        await run_setup_command(request.setup_command, repo, reporter)

    async def _retire_if_idle(
        self, marker: Path, idle_seconds: float, commands: CommandRunner
    ) -> None:
        """Take the marker's worktree out of use, and leave its files for `prune` to delete."""

        def is_idle() -> bool:
            return time.time() - marker.stat().st_mtime >= idle_seconds

        path = marker.with_suffix("")
        if self._layout.clone_mark(path).exists():
            return
        main = Repo.find(Path(marker.read_text()), commands, below=self._layout.worktrees)
        if not is_idle() or not main:
            return
        worktree = _registered(main, path)
        if not worktree:
            return
        with DirectoryLock(path, exclusive=True) as lock:
            if not lock.try_acquire() or await _holds_work(worktree):
                return
            if not is_idle():  # a run opened it while git was looking
                return
            retire(path)
            marker.unlink()
            with suppress(FileNotFoundError):
                retire(self._layout.host_files_of(path))
            shutil.rmtree(worktree.repo.git_dir)
        await worktree.main.query("branch", "--delete", "--force", worktree.branch)
        log.info("pruned an idle worktree", path=str(path))


def use_marker(path: Path) -> Path:
    """Its modification time is that of the last use of the worktree, or of the clone."""
    return path.with_name(f"{path.name}{_MARKER_SUFFIX}")


def _existing(main: Repo, path: Path) -> Worktree | None:
    return _registered(main, path) if path.is_dir() else None


def _registered(main: Repo, path: Path) -> Worktree | None:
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


async def _create(
    main: Repo, path: Path, request: CheckoutRequest, reporter: Reporter
) -> Worktree | None:
    """Register a worktree that has no files yet. None if the repository has no commit."""
    operators = main.unconfined()
    default = await find_default_branch(operators, request.base)
    if not default.refs and not request.base:
        return None
    branch = branch_of(path)
    pushed = request.forge_branch or branch
    remote = default.remote
    if remote and not await fetch_branches(operators, remote, (default.name, pushed)):
        reporter.notice(f"`git fetch {remote}` failed, so this worktree may start out of date.")
    default = await default_branch(operators, request.base)
    arguments = ["worktree", "add", "--quiet", "--no-checkout"]
    if await operators.commit_of(f"refs/heads/{branch}"):
        arguments += [str(path), branch]
    else:
        start = await operators.commit_of(f"refs/remotes/{remote}/{pushed}")
        start = start or await newer_of(operators, default)
        arguments += ["--no-track", "-b", branch, str(path), start]

    path.parent.mkdir(parents=True, exist_ok=True)
    # Git's records of worktrees do not bear concurrent changes.
    with DirectoryLock(path.parent, exclusive=True) as lock:
        await lock.acquire()
        if made_meanwhile := _existing(main, path):
            return made_meanwhile
        if path.is_dir() and any(path.iterdir()):
            raise HostError(f"`{path}` is no longer a worktree of `{main.root}`. Move it away.")
        if deleted_by_hand := _registered(main, path):
            shutil.rmtree(deleted_by_hand.repo.git_dir)
        use_marker(path).unlink(missing_ok=True)
        # If it were cut short, git would leave half a record.
        await uninterrupted(operators.git(*arguments))
    return _registered(main, path)


async def _holds_work(worktree: Worktree) -> bool:
    """Whether it has uncommitted files, or commits that are neither pushed nor merged."""
    default = await default_branch(worktree.main)
    if await worktree.repo.git("status", "--porcelain", "--untracked-files=normal"):
        return True
    tips = ("HEAD", f"refs/heads/{worktree.branch}")
    own_commit = await worktree.repo.git(
        "rev-list", "--max-count=1", *tips, "--not", "--remotes", *default.refs, "--"
    )
    return bool(own_commit)
