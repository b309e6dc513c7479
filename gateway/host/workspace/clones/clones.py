"""Gives conversations their clones, and deletes those that are idle and hold no work."""

from __future__ import annotations

import stat
import time
from contextlib import suppress
from pathlib import Path

import structlog

from gateway.host.errors import HostError
from gateway.host.layout import DataLayout
from gateway.host.retiring import delete_retired, retire
from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.clones.clone import Clone
from gateway.host.workspace.clones.git_folder import is_intact
from gateway.host.workspace.clones.incoming import bring_in_commits
from gateway.host.workspace.clones.mirror import Mirror, Snapshot
from gateway.host.workspace.clones.preparation import ClonePreparation
from gateway.host.workspace.clones.unused import delete_unused_copies
from gateway.host.workspace.filling.room import downloading, insist_on_room
from gateway.host.workspace.git.branches import current_branch
from gateway.host.workspace.git.repo import Repo, as_lines
from gateway.host.workspace.git.stale_locks import clear_stale_locks, locks_of
from gateway.host.workspace.lock import DirectoryLock
from gateway.host.workspace.records import read_clone_record
from gateway.host.workspace.reporter import Reporter
from gateway.host.workspace.request import CheckoutRequest
from gateway.host.workspace.storage import writing

log = structlog.get_logger()


class Clones:
    def __init__(self, layout: DataLayout) -> None:
        self._layout = layout

    def has_one(self, main: Repo, conversation: str) -> bool:
        """Whether the conversation has a clone, finished or not."""
        return self._layout.clone_mark(self._layout.worktree(main.root, conversation)).exists()

    async def open(self, main: Repo, request: CheckoutRequest, reporter: Reporter) -> Clone | None:
        """The conversation's clone. None while the repository has no commit to branch from."""
        path = self._layout.worktree(main.root, request.conversation)
        mirror = Mirror(self._layout.mirror_of(path), main.commands, request.base)
        with writing("this conversation's clone"):
            if self.has_one(main, request.conversation):
                self._layout.use_marker(path).touch()  # at once, so that it is not pruned under us
                _let_owner_in(path)
                snapshot = await _snapshot_for_existing_clone(mirror, main, request)
            else:
                insist_on_room(path)
                if request.pull_request:
                    await request.pull_request.check_remote(main.unconfined())
                mirror.note_use()
                refresh = mirror.refresh(main)
                snapshot = await downloading(refresh, "the repository", mirror.folder, reporter)
            if not snapshot:
                reporter.step("")
                return None

            clone = Clone(self._layout, path, main, snapshot, request.forge_branch)
            clone.host_files.mkdir(parents=True, exist_ok=True)
            clone.insist_on_sandbox()
            with DirectoryLock(clone.host_files, exclusive=True) as lock:
                await lock.acquire()
                preparation = ClonePreparation(self._layout, clone, request, reporter)
                record = await preparation.make_ready()
                await clear_stale_locks(_locks_in(clone.repo), clone.repo)
                await bring_in_commits(clone, record, reporter)
            mirror.note_use()
            self._layout.use_marker(path).touch()
        return clone

    def find(self, main: Repo, request: CheckoutRequest) -> Clone | None:
        """The conversation's clone, if it is ready. This makes nothing and waits for nothing."""
        path = self._layout.worktree(main.root, request.conversation)
        clone = self._finished(main, path, request) or self._finished(main, path)
        if clone:
            self._layout.use_marker(clone.path).touch()
        return clone

    async def prune(self, idle_seconds: float, commands: CommandRunner) -> None:
        for path in self._layout.all_clones():
            try:
                await self._retire_if_idle(path, idle_seconds, commands)
            except (HostError, OSError) as error:
                log.warning("clone not pruned", path=str(path), error=str(error))
        await delete_retired(*self._layout.repository_folders())
        await delete_unused_copies(self._layout)
        for folder in self._layout.all_mirrors():
            try:
                await Mirror(folder, commands).tidy(self._layout.clones_of(folder))
            except (HostError, OSError) as error:
                log.warning("mirror not tidied", path=str(folder), error=str(error))

    def _finished(
        self, main: Repo, path: Path, request: CheckoutRequest | None = None
    ) -> Clone | None:
        """The clone at `path`, if complete.

        Without a `request`, it has the last turn's branches.
        """
        record = read_clone_record(self._layout.host_files_of(path))
        if not record or record.steps_left or not path.is_dir():
            return None
        asked = request or record
        snapshot = Mirror(self._layout.mirror_of(path), main.commands, asked.base).snapshot()
        if not snapshot:
            return None
        clone = Clone(self._layout, path, main, snapshot, asked.forge_branch)
        clone.insist_on_sandbox()
        return clone

    async def _retire_if_idle(
        self, path: Path, idle_seconds: float, commands: CommandRunner
    ) -> None:
        marker = self._layout.use_marker(path)

        def is_idle() -> bool:
            return marker.exists() and time.time() - marker.stat().st_mtime >= idle_seconds

        record = read_clone_record(self._layout.host_files_of(path))
        if not record or not is_idle():
            return
        main = Repo.find(Path(record.main_checkout), commands, below=self._layout.worktrees)
        clone = self._finished(main, path) if main else None
        if not clone:
            return
        with (
            DirectoryLock(clone.host_files, exclusive=True) as preparing,
            DirectoryLock(path, exclusive=True) as working,
        ):
            if not (preparing.try_acquire() and working.try_acquire()) or await _holds_work(clone):
                return
            if not is_idle():  # a run opened it while git was looking
                return
            retire(path)
            self._layout.clone_mark(path).unlink()
            retire(clone.host_files)
            marker.unlink()
        log.info("pruned an idle clone", path=str(path))


async def _snapshot_for_existing_clone(
    mirror: Mirror, main: Repo, request: CheckoutRequest
) -> Snapshot | None:
    if not request.head_start:
        return await mirror.refresh_if_due(main)
    if request.head_start.is_remote_unchanged:
        return mirror.snapshot()
    return await mirror.refresh(main)


def _locks_in(clone: Repo) -> list[Path]:
    others = [
        clone.git_dir / name for name in ("config.lock", "packed-refs.lock", "ORIG_HEAD.lock")
    ]
    return [*locks_of(clone, current_branch(clone)), *others]


def _let_owner_in(path: Path) -> None:
    """Make the folder accessible again. After `chmod -R 644 .` no program could start there."""
    with suppress(FileNotFoundError):
        path.chmod(stat.S_IMODE(path.stat().st_mode) | stat.S_IRWXU)


async def _holds_work(clone: Clone) -> bool:
    """Whether it has uncommitted files, or a stash, branch or tag that exists nowhere else."""
    if not is_intact(clone.path, clone.mirror.folder) or any(clone.host_files.glob("damaged-*")):
        return True
    for repo in (clone.view, clone.repo):  # only the clone's own index knows what is staged
        if await repo.status("--porcelain", "--untracked-files=normal"):
            return True
    snapshot = clone.snapshot
    elsewhere = [*snapshot.default.refs, *snapshot.refs.values()]
    elsewhere += [await clone.mirror.pin_of(clone.path.name), await clone.outbox.pushed_commit()]
    own_commit = await clone.repo.git(
        "rev-list",
        "--max-count=1",
        "--exclude=refs/remotes/*",
        "--all",
        "--stdin",
        stdin=as_lines(f"^{commit}" for commit in elsewhere if commit),
    )
    return bool(own_commit)
