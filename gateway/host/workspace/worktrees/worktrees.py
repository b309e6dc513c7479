"""A branch and a worktree for each conversation that wants one."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import structlog

from gateway.host.errors import HostError
from gateway.host.layout import DataLayout
from gateway.host.retiring import delete_retired, retire
from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.git.branches import delete_branch
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.git.stale_locks import clear_stale_locks, locks_of
from gateway.host.workspace.lock import DirectoryLock
from gateway.host.workspace.own_checkout import branch_of
from gateway.host.workspace.records import read_worktree_record
from gateway.host.workspace.reporter import Reporter
from gateway.host.workspace.request import CheckoutRequest
from gateway.host.workspace.storage import writing
from gateway.host.workspace.vetting import is_unvetted
from gateway.host.workspace.worktrees.merged import holds_work
from gateway.host.workspace.worktrees.preparation import WorktreePreparation
from gateway.host.workspace.worktrees.registrations import (
    clear_half_registrations,
    delete_registration,
    registered,
    registration_of,
)
from gateway.host.workspace.worktrees.worktree import Worktree

log = structlog.get_logger()


class Worktrees:
    """Makes worktrees when they are needed, and deletes those that are idle and hold no work.

    Once a worktree is ready, a marker file appears beside it. The marker holds the path of the
    main checkout, and its modification time is that of the worktree's last use.
    """

    def __init__(self, layout: DataLayout) -> None:
        self._layout = layout

    def has_one(self, main: Repo, conversation: str) -> bool:
        """Whether one was ever finished and still has its folder, whatever git knows of it."""
        path = self._layout.worktree(main.root, conversation)
        return self._layout.use_marker(path).exists() and path.is_dir()

    async def open(
        self, main: Repo, request: CheckoutRequest, reporter: Reporter
    ) -> Worktree | None:
        """The conversation's worktree. None while the repository has no commit to branch from."""
        with writing("this conversation's worktree"):
            preparation = WorktreePreparation(self._layout, main, request, reporter)
            worktree = await preparation.make_ready()
        if worktree:
            await clear_stale_locks(locks_of(worktree.repo, branch=""), worktree.repo)
            await clear_stale_locks(locks_of(worktree.repo, worktree.branch), worktree.repo, main)
        return worktree

    def find(self, main: Repo, request: CheckoutRequest) -> Worktree | None:
        """The conversation's worktree, if it is ready. This makes nothing and waits for nothing."""
        path = self._layout.worktree(main.root, request.conversation)
        worktree = registered(main, path)
        if not worktree or not self.has_one(main, request.conversation):
            return None
        record = read_worktree_record(self._layout.host_files_of(path))
        if record and record.is_being_attached:
            return None
        self._layout.use_marker(path).touch()
        return replace(worktree, base=request.base, forge_branch=request.forge_branch)

    def base_of(self, worktree: Worktree) -> str:
        """The name of its base branch, found without starting git."""
        record = read_worktree_record(worktree.host_files)
        return worktree.base or (record and record.default_name) or ""

    async def clear_up_after_kill(self, commands: CommandRunner) -> None:
        """Delete half-made registrations at start-up: they can break the operator's own git."""
        await asyncio.to_thread(self._clear_half_registrations, commands)

    async def prune(self, idle_seconds: float, commands: CommandRunner) -> None:
        for path in self._layout.all_used_checkouts():
            try:
                await self._retire_if_idle(path, idle_seconds, commands)
            except (HostError, OSError) as error:
                log.warning("worktree not pruned", path=str(path), error=str(error))
        await delete_retired(*self._layout.repository_folders())

    async def unregister(self, path: Path, commands: CommandRunner) -> None:
        """Take a worktree, finished or not, and its branch out of the operator's repository."""
        record = read_worktree_record(self._layout.host_files_of(path))
        main = record and self._main_at(record.main_checkout, commands)
        if not main:
            return
        with DirectoryLock(path.parent, exclusive=True) as lock:
            await lock.acquire()
            if registration := registration_of(main, path):
                await asyncio.to_thread(delete_registration, registration)
        if not is_unvetted(self._layout, main):
            await delete_branch(main, branch_of(path))

    def _clear_half_registrations(self, commands: CommandRunner) -> None:
        for folder in self._layout.repository_folders():
            host_files = self._layout.all_host_files_in(folder)
            records = filter(None, map(read_worktree_record, host_files))
            with suppress(OSError), DirectoryLock(folder, exclusive=True) as lock:
                record = next(records, None)
                main = record and self._main_at(record.main_checkout, commands)
                if main and lock.try_acquire():
                    clear_half_registrations(main, self._layout)

    def _main_at(self, checkout: str, commands: CommandRunner) -> Repo | None:
        return Repo.find(Path(checkout), commands, below=self._layout.worktrees)

    async def _retire_if_idle(
        self, path: Path, idle_seconds: float, commands: CommandRunner
    ) -> None:
        """Take the worktree out of use, and leave its files for `prune` to delete."""
        marker = self._layout.use_marker(path)
        host_files = self._layout.host_files_of(path)

        def is_idle() -> bool:
            return time.time() - marker.stat().st_mtime >= idle_seconds

        if self._layout.clone_mark(path).exists() or not is_idle():
            return
        main = self._main_at(marker.read_text(), commands)
        if not main or is_unvetted(self._layout, main):
            return
        worktree = registered(main, path)
        if not worktree:
            return
        record = read_worktree_record(host_files)
        if record:
            worktree = replace(worktree, base=record.base, forge_branch=record.forge_branch)
        # One that was made only for `!pr` holds copies of work that the shared checkout has.
        is_only_a_copy = record and record.is_only_for_publishing
        with (
            DirectoryLock(path, exclusive=True) as working,
            DirectoryLock(path.parent, exclusive=True) as registering,
        ):
            if not working.try_acquire() or (not is_only_a_copy and await holds_work(worktree)):
                return
            # A run may have opened it while git was looking.
            if not is_idle() or not registering.try_acquire():
                return
            retire(path)
            marker.unlink()
            with suppress(FileNotFoundError):
                retire(host_files)
            delete_registration(worktree.repo.git_dir)
        await delete_branch(worktree.main, worktree.branch)
        log.info("pruned an idle worktree", path=str(path))
