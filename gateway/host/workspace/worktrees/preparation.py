"""Makes a conversation's worktree, or repairs it.

No agent works in it until its marker is written, which comes last. Until then a kill or a full
disk only makes the next run fill it again.
"""

from __future__ import annotations

import asyncio
import shutil
from dataclasses import replace

from backends.beneath import write_beneath
from backends.files import write_atomically
from backends.process.tasks import uninterrupted
from gateway.host.errors import HostError
from gateway.host.layout import DataLayout
from gateway.host.subprocesses import delete_tree
from gateway.host.workspace.changes.undo_log import UndoLog
from gateway.host.workspace.clones.source import Source
from gateway.host.workspace.filling.completion import complete_checkout
from gateway.host.workspace.filling.first_checkout import check_out_all_files
from gateway.host.workspace.filling.room import insist_on_room
from gateway.host.workspace.git.branches import (
    default_branch,
    fetch_branches,
    find_default_branch,
    newer_of,
)
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.git.stale_locks import clear_stale_locks, locks_of
from gateway.host.workspace.lock import DirectoryLock
from gateway.host.workspace.own_checkout import branch_of, run_setup_command
from gateway.host.workspace.records import (
    WorktreeRecord,
    read_worktree_record,
    write_worktree_record,
)
from gateway.host.workspace.reporter import Reporter
from gateway.host.workspace.request import CheckoutRequest
from gateway.host.workspace.worktrees.registrations import (
    clear_half_registrations,
    registered,
    registration_of,
)
from gateway.host.workspace.worktrees.repair import (
    return_to_nearest_commit,
    write_missing_files,
)
from gateway.host.workspace.worktrees.worktree import Worktree

_REATTACHED = (
    "The repository in `{main}` was replaced, and this conversation's worktree has been joined to "
    "the new one. Its files are as they were. Commits that were never pushed are uncommitted "
    "changes now, and `!undo` does not reach the earlier turns."
)


class WorktreePreparation:
    def __init__(
        self, layout: DataLayout, main: Repo, request: CheckoutRequest, reporter: Reporter
    ) -> None:
        self._layout = layout
        self._main = main
        self._operators = main.unconfined()
        self._request = request
        self._reporter = reporter
        self._path = layout.worktree(main.root, request.conversation)
        self._branch = branch_of(self._path)
        self._marker = layout.use_marker(self._path)
        self._host_files = layout.host_files_of(self._path)
        self._turns = layout.undo_log(request.conversation, self._path)

    async def make_ready(self) -> Worktree | None:
        """The worktree, or None while the repository has no commit.

        If it needs no repair, this starts no program.
        """
        record = read_worktree_record(self._host_files)
        is_sound = record and record.is_complete and not record.is_being_attached
        worktree = self._worktree() if self._marker.exists() else None
        if not (worktree and is_sound):
            self._reporter.step("Preparing a worktree")
            self._host_files.mkdir(parents=True, exist_ok=True)
            with DirectoryLock(self._host_files, exclusive=True) as lock:
                await lock.acquire()
                worktree = await self._build_or_repair()
            self._reporter.step("")
        if worktree:
            await self._note_request()
            self._marker.touch()
        return worktree

    def _worktree(self) -> Worktree | None:
        worktree = registered(self._main, self._path) if self._path.is_dir() else None
        request = self._request
        return worktree and replace(worktree, base=request.base, forge_branch=request.forge_branch)

    @property
    def _record(self) -> WorktreeRecord:
        stored = read_worktree_record(self._host_files)
        return stored or WorktreeRecord(main_checkout=str(self._main.root))

    def _store(self, record: WorktreeRecord) -> None:
        write_worktree_record(self._host_files, record)

    async def _note_request(self) -> None:
        request = self._request
        record = self._record
        noted = replace(
            record,
            base=request.base,
            forge_branch=request.forge_branch,
            # Once an agent has worked in it, it is never again only for publishing.
            is_only_for_publishing=record.is_only_for_publishing and request.is_only_for_publishing,
        )
        if noted.base != record.base or noted.default_name is None:
            default = await find_default_branch(self._operators, request.base)
            if default.remote and request.base and not default.refs:
                await fetch_branches(self._operators, default.remote, [request.base])
            if not default.refs:
                default = await default_branch(self._operators, request.base)
            noted = replace(noted, default_name=default.name)
        if noted != record:
            self._store(noted)

    async def _build_or_repair(self) -> Worktree | None:
        with DirectoryLock(self._path.parent, exclusive=True) as lock:
            await lock.acquire()
            await asyncio.to_thread(clear_half_registrations, self._main, self._layout)
        if not self._worktree() and not await self._register(keeps_files=self._has_lost_files()):
            return None
        worktree = self._worktree()
        assert worktree
        repo = worktree.repo
        with DirectoryLock(self._path, exclusive=True) as lock:
            record = self._record
            if self._marker.exists() and record.is_complete and not record.is_being_attached:
                return worktree  # another run did it while we waited
            await lock.acquire()
            await clear_stale_locks(locks_of(repo, self._branch), repo)
            if record.is_being_attached:
                await self._attach(repo)
            elif self._was_finished():
                await write_missing_files(repo, UndoLog(self._turns), self._reporter)
            else:
                await self._fill(repo)
            self._store(replace(self._record, is_complete=True, is_being_attached=False))
            write_atomically(self._marker, bytes(self._main.root))
        return worktree

    def _was_finished(self) -> bool:
        record = self._record
        return self._marker.exists() or record.is_complete or record.is_being_attached

    def _has_lost_files(self) -> bool:
        """Whether an agent's files are there, though git knows of no such worktree."""
        if all(entry.name == ".git" for entry in self._path.glob("*")):
            return False
        if not self._was_finished() and not read_worktree_record(self._host_files):
            raise HostError(f"`{self._path}` is no worktree of `{self._main.root}`. Move it away.")
        return self._was_finished()

    async def _register(self, *, keeps_files: bool) -> bool:
        """Give it a branch, and register it. Return False if the repository has no commit."""
        operators = self._operators
        if not keeps_files:
            insist_on_room(self._path)
        if await operators.commit_of(f"refs/heads/{self._branch}"):
            start = ""
        elif not (start := await self._starting_point(needs_pull_request=not keeps_files)):
            if keeps_files:
                raise HostError(
                    f"The repository in `{self._main.root}` has no commit, so this conversation "
                    f"cannot go on yet. Its files are safe in `{self._path}`."
                )
            return False

        if not keeps_files:
            self._marker.unlink(missing_ok=True)
            await delete_tree(self._path)
        record = replace(self._record, is_complete=False, is_being_attached=keeps_files)
        if start and not keeps_files:
            record = replace(record, is_only_for_publishing=self._request.is_only_for_publishing)
        self._store(record)
        # Git wants an empty folder. Where there are files, an empty one is registered first.
        empty = self._path.with_name(f"{self._path.name}.new")
        folder = empty if keeps_files else self._path
        arguments = ["worktree", "add", "--quiet", "--no-checkout"]
        if start:
            arguments += ["--no-track", "-b", self._branch, str(folder), start]
        else:
            arguments += [str(folder), self._branch]

        branch_lock = operators.common_dir / f"refs/heads/{self._branch}.lock"
        with DirectoryLock(self._path.parent, exclusive=True) as lock:
            await lock.acquire()
            await clear_stale_locks([branch_lock], operators)
            for place in (self._path, empty):
                if left_over := registration_of(operators, place):
                    shutil.rmtree(left_over, ignore_errors=True)
            shutil.rmtree(empty, ignore_errors=True)
            # If it were cut short, git would leave half a registration.
            await uninterrupted(operators.git(*arguments))
            if git_dir := registration_of(operators, empty):
                git_file = self._path / ".git"
                write_beneath(self._path, git_file, b"gitdir: %s\n" % bytes(git_dir), mode=None)
                write_atomically(git_dir / "gitdir", b"%s\n" % bytes(git_file))
                shutil.rmtree(empty)
        return True

    async def _starting_point(self, *, needs_pull_request: bool) -> str:
        """The conversation's pushed branch if there is one, else the newer copy of the base."""
        operators = self._operators
        request = self._request
        pull_request = request.pull_request if needs_pull_request else None
        if pull_request:
            await pull_request.check_remote(operators)
        default = await find_default_branch(operators, request.base)
        if not default.refs and not request.base:
            return ""
        pushed = request.forge_branch or self._branch
        remote = default.remote
        if remote and not await fetch_branches(operators, remote, (default.name, pushed)):
            if pull_request:
                raise pull_request.unreachable()
            self._reporter.notice(
                f"`git fetch {remote}` failed, so this worktree may start out of date."
            )
        default = await default_branch(operators, request.base)
        if start := await operators.commit_of(f"refs/remotes/{remote}/{pushed}"):
            return start
        if pull_request:
            await pull_request.go_without_branch(self._reporter)
        return await newer_of(operators, default)

    async def _attach(self, repo: Repo) -> None:
        """Join files that have lost their registration to the repository, without changing them."""
        default = await default_branch(self._operators, self._request.base)
        unpushed = ("--max-count=1", "HEAD", "--not", "--remotes", *default.refs, "--")
        if await repo.git("rev-list", *unpushed):  # so only its registration was lost
            await repo.git("reset", "--quiet", writable=repo.history_paths)
            return
        last_turn = await asyncio.to_thread(UndoLog(self._turns).latest)
        known = [last_turn.start.head] if last_turn and last_turn.start.head else []
        await return_to_nearest_commit(repo, known, tips=["HEAD", *default.refs])
        # The undo log refers to objects that only the old repository had.
        await asyncio.to_thread(shutil.rmtree, self._turns, ignore_errors=True)
        if not self._record.is_only_for_publishing:  # else nobody knows of this worktree
            self._reporter.notice(_REATTACHED.format(main=self._main.root))

    async def _fill(self, repo: Repo) -> None:
        """Check out the files, and run the set-up command."""
        source = await Source.read(self._main)
        await check_out_all_files(repo, is_partial=source.is_partial)
        default = await default_branch(self._operators, self._request.base)
        await complete_checkout(
            self._layout, repo, source, default, self._main.common_dir, self._reporter
        )
        # This runs the post-checkout hook.
        await repo.run("checkout", "--quiet", hooks=True, writable=repo.history_paths)
        await run_setup_command(self._request.setup_command, repo, self._reporter)
