"""Makes a conversation's clone, or repairs it.

A new `.git` is built among the host's files, where no agent can reach it, and one rename declares
it complete. The steps that remain after that are stored, so a kill at any moment only leaves the
next run something to finish.
"""

from __future__ import annotations

import asyncio
import os
import shutil
import time
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

from gateway.host.errors import HostError
from gateway.host.layout import DataLayout
from gateway.host.workspace.changes.undo_log import UndoLog
from gateway.host.workspace.clones import conversion
from gateway.host.workspace.clones.clone import Clone
from gateway.host.workspace.clones.git_folder import build_git_folder, is_intact
from gateway.host.workspace.clones.hooks import copy_generated_hooks
from gateway.host.workspace.clones.plumbing import TRACKING, HostRepo, copy_objects
from gateway.host.workspace.clones.source import Source
from gateway.host.workspace.clones.view import build_view
from gateway.host.workspace.filling.completion import complete_checkout
from gateway.host.workspace.filling.first_checkout import check_out_all_files
from gateway.host.workspace.lock import DirectoryLock
from gateway.host.workspace.own_checkout import run_setup_command
from gateway.host.workspace.records import CloneRecord, read_clone_record, write_clone_record
from gateway.host.workspace.reporter import Reporter
from gateway.host.workspace.request import CheckoutRequest
from gateway.host.workspace.worktrees.registrations import registration_of


class _Step(StrEnum):
    """What may remain to be done once `.git` is in place. Each can be repeated."""

    LEAVE_OPERATORS_REPOSITORY = "leave"
    RESTORE_HISTORY = "restore"
    CHECK_OUT = "check out"
    COMPLETE = "complete"
    COPY_GENERATED_HOOKS = "hooks"
    SET_UP = "set up"


_FILL = [_Step.CHECK_OUT, _Step.COMPLETE, _Step.COPY_GENERATED_HOOKS, _Step.SET_UP]


class ClonePreparation:
    """Whoever uses this holds the lock on the clone's host files."""

    def __init__(
        self, layout: DataLayout, clone: Clone, request: CheckoutRequest, reporter: Reporter
    ) -> None:
        self._layout = layout
        self._clone = clone
        self._request = request
        self._reporter = reporter
        self._mark = layout.clone_mark(clone.path)
        self._draft = HostRepo.at(clone.host_files / "draft.git", clone.repo.commands)
        self._built = clone.host_files / "built.git"  # complete, and not yet in its place
        stored = read_clone_record(clone.host_files)
        self._record = stored or CloneRecord(main_checkout=str(clone.main.root))

    async def make_ready(self) -> CloneRecord:
        clone = self._clone
        is_sound = self._mark.exists() and is_intact(clone.path, clone.mirror.folder)
        if not is_sound or self._record.steps_left or not clone.view.git_dir.exists():
            self._reporter.step("Preparing a clone")
            await self._build_or_repair()
            self._reporter.step("")
        request = self._request
        asked = replace(self._record, base=request.base, forge_branch=request.forge_branch)
        if asked != self._record:
            self._store(asked)
        return self._record

    async def _build_or_repair(self) -> None:
        clone = self._clone
        clone.path.mkdir(exist_ok=True)
        with DirectoryLock(clone.path, exclusive=True) as lock:
            await lock.acquire()
            source = await Source.read(clone.main)
            await clone.mirror.pin(clone.path.name, clone.snapshot.tips)
            if not self._mark.exists():
                await self._build_first(source)
                self._mark.touch()
            elif not clone.view.git_dir.exists():
                await self._build_view(source)
            if not self._built.exists() and not is_intact(clone.path, clone.mirror.folder):
                await self._build_replacement(source)
            if self._built.exists():
                self._put_in_place()
            while self._record.steps_left:
                step, *rest = self._record.steps_left
                await self._take(_Step(step), source)
                self._store(replace(self._record, steps_left=rest))
            await clone.view.head()  # so that it knows where to return to, if `.git` is destroyed

    async def _build_first(self, source: Source) -> None:
        """Build the clone's first `.git`, from the conversation's worktree if it has one.

        Nothing outside the host's files changes here, so the worktree stays usable if this fails.
        """
        clone = self._clone
        registration = registration_of(clone.main, clone.path)
        has_files = any(entry.name != ".git" for entry in clone.path.iterdir())
        if has_files and not registration:
            raise HostError(
                f"`{clone.path}` is no longer a worktree of `{clone.main.root}`. Move it away."
            )
        is_in_use = os.path.lexists(clone.path / ".git") or has_files
        was_ready = is_in_use and self._layout.use_marker(clone.path).exists()

        await _delete(self._built)
        await _delete(clone.outbox.repo.git_dir)
        await self._find_pushed_branch(source, needs_pull_request=not was_ready)
        await self._build_draft(source)
        await conversion.take_over_branch(clone, self._draft, f"refs/heads/{clone.branch}")
        if registration and was_ready:
            await conversion.take_over_worktree(clone, self._draft, registration)
        await self._build_view(source)
        self._tell_of_shared_checkout()
        remaining = [_Step.COPY_GENERATED_HOOKS] if registration and was_ready else _FILL
        self._declare_built([_Step.LEAVE_OPERATORS_REPOSITORY, *remaining])

    async def _build_replacement(self, source: Source) -> None:
        # A folder that the agent has made read-only could not be moved aside.
        await self._clone.repo.commands.run(["chmod", "u+rwx", ".", ".git"], self._clone.path)
        await self._build_draft(source)
        if any(self._clone.path.iterdir()):
            self._reporter.notice(
                "The clone's `.git` was damaged, so it has been made anew. The files are as they "
                "were, and the branch is at the last commit that was seen. Whatever was left of "
                f"the old one is in `{self._clone.host_files}`."
            )
            remaining = self._record.steps_left
        else:  # the whole clone was deleted
            remaining = list(_FILL)
        self._declare_built([_Step.RESTORE_HISTORY, *remaining])

    async def _find_pushed_branch(self, source: Source, *, needs_pull_request: bool) -> None:
        """Get the conversation's pushed branch, if any.

        It may have moved here from another host.
        """
        clone = self._clone
        await clone.outbox.prepare(clone.snapshot)
        if not (remote := clone.snapshot.remote):
            return
        pull_request = self._request.pull_request if needs_pull_request else None
        is_reachable = not clone.snapshot.fetch_failed
        if not (is_reachable and await clone.outbox.fetch_pushed_branch(source, remote)):
            if pull_request:
                raise pull_request.unreachable()
            await conversion.take_over_pushed_branch(clone)
        if pull_request and not await clone.outbox.pushed_commit():
            await pull_request.go_without_branch(self._reporter)

    async def _build_draft(self, source: Source) -> None:
        clone = self._clone
        draft = self._draft
        await _delete(draft.git_dir)
        await build_git_folder(draft, source, clone.mirror, clone.snapshot)
        if start := await clone.outbox.pushed_commit():
            await copy_objects(
                draft, clone.outbox.repo.git_dir, [start], clone.snapshot.default.refs
            )
            await draft.git("update-ref", f"{TRACKING}{clone.forge_branch or clone.branch}", start)
        else:
            start = await clone.mirror.starting_point(clone.snapshot)
        await draft.git("update-ref", f"refs/heads/{clone.branch}", start)
        await draft.git("symbolic-ref", "HEAD", f"refs/heads/{clone.branch}")

    async def _build_view(self, source: Source) -> None:
        clone = self._clone
        draft = HostRepo.at(clone.view.git_dir.with_name("draft"), clone.repo.commands)
        await _delete(draft.git_dir.parent)
        await build_view(draft, source, clone.mirror, clone.snapshot)
        undo_log = UndoLog(self._layout.undo_log(clone.path.name, clone.path))
        await conversion.take_over_undo_history(clone, draft, undo_log)
        draft.git_dir.rename(clone.view.git_dir)

    def _tell_of_shared_checkout(self) -> None:
        clone = self._clone
        turns_there = self._layout.undo_log(clone.path.name, clone.main.root)
        told = turns_there / "moved"
        if turns_there.exists() and not told.exists():
            self._reporter.notice(
                "This conversation now works in a clone of its own, which starts from the default "
                f"branch. Uncommitted changes in `{clone.main.root}` did not come along."
            )
            told.touch()

    def _declare_built(self, steps_left: list[str]) -> None:
        snapshot = self._clone.snapshot
        record = CloneRecord(
            main_checkout=str(self._clone.main.root),
            steps_left=steps_left,
            refs=snapshot.refs,
            local_commit=snapshot.local_commit,
            url=snapshot.url,
        )
        self._store(record)
        self._draft.git_dir.rename(self._built)

    def _put_in_place(self) -> None:
        """Make the built folder the clone's `.git`, and keep a damaged one among the host's files.

        A rename follows no link, so this is safe whatever `.git` has become.
        """
        git_dir = self._clone.repo.git_dir
        if git_dir.is_dir() and not git_dir.is_symlink():
            git_dir.rename(self._clone.host_files / f"damaged-{time.time_ns()}.git")
        git_dir.unlink(missing_ok=True)
        self._built.rename(git_dir)

    async def _take(self, step: _Step, source: Source) -> None:
        clone = self._clone
        repo = clone.repo
        match step:
            case _Step.LEAVE_OPERATORS_REPOSITORY:
                await conversion.leave_operators_repository(clone)
            case _Step.RESTORE_HISTORY:
                head = clone.view.last_head
                await self._clear_stale_locks()
                await copy_objects(repo, clone.view.git_dir, [head], clone.snapshot.default.refs)
                await repo.git("reset", "--quiet", head, "--")
            case _Step.CHECK_OUT:
                await self._clear_stale_locks()
                await check_out_all_files(repo)
            case _Step.COMPLETE:
                await self._clear_stale_locks()
                default = clone.snapshot.default
                lender = clone.outbox.repo.git_dir
                await complete_checkout(self._layout, repo, source, default, lender, self._reporter)
            case _Step.COPY_GENERATED_HOOKS:
                await copy_generated_hooks(source, clone.path)
            case _Step.SET_UP:
                await self._clear_stale_locks()
                await repo.run("checkout", "--quiet", hooks=True)  # runs the post-checkout hook
                await run_setup_command(self._request.setup_command, repo, self._reporter)

    async def _clear_stale_locks(self) -> None:
        find = ["find", ".git", "-name", "*.lock", "-type", "f", "-delete"]
        await self._clone.repo.commands.run(find, self._clone.path)

    def _store(self, record: CloneRecord) -> None:
        write_clone_record(self._clone.host_files, record)
        self._record = record


async def _delete(folder: Path) -> None:
    if folder.exists():
        await asyncio.to_thread(shutil.rmtree, folder)
