"""Moves a worktree or clone that holds no work of its own to the newest commit of its base.

A channel or a DM is one conversation for ever, and would otherwise answer from the code of its
first day. Between two looks, a turn starts no program here.
"""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

import structlog

from backends.process.tasks import uninterrupted
from gateway.forge.forges import Forges
from gateway.forge.interface import ForgeError, PullState
from gateway.host.errors import HostError
from gateway.host.workspace.changes.diffstat import list_paths
from gateway.host.workspace.changes.glance import commits_being_merged
from gateway.host.workspace.changes.staging import end_staging
from gateway.host.workspace.changes.undo_log import LastWork, UndoLog
from gateway.host.workspace.clones.clone import Clone
from gateway.host.workspace.clones.mirror import pause_after
from gateway.host.workspace.filling.move import Move, open_move
from gateway.host.workspace.git.branches import contains, current_branch, fetch_branches, newer_of
from gateway.host.workspace.lock import DirectoryLock
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.host.workspace.push_record import PushRecord, read_push_record, write_push_record
from gateway.host.workspace.records import read_record, write_record
from gateway.host.workspace.reporter import Reporter
from gateway.host.workspace.worktrees.merged import has_its_changes
from gateway.model.runner import Job, RunSpec

log = structlog.get_logger()

_LOOK_EVERY_SECONDS = 300
_REMIND_EVERY_NS = 24 * 3_600 * 10**9
_RECORD = "catching-up.json"
_BEHIND = (
    "Your branch lacks the newest commits of its base branch. Where newer code could change your "
    "answer, say so. Merge the base branch only if you are asked."
)
_HINDERED = (
    "This conversation's checkout stays behind its base branch, since catching up would overwrite "
    "or displace {paths}."
)
_KEPT = (
    "Catching up with the base branch was cut short, and is finished now. These were edited "
    "meanwhile and stay as they are, so they may lack the base's changes: {paths}."
)
_UNFETCHED = (
    "This conversation's checkout has caught up with its base branch, but the new contents of "
    "submodules and Git LFS files were not fetched: {paths}. A new conversation gets them."
)


@dataclass(frozen=True, kw_only=True)
class _Look:
    """One comparison of the checkout with its base. Its field names are a stored format."""

    at_ns: int
    facts: str = ""  # when these change, it is worth looking again
    pause_seconds: float = 0  # until a new session is worth another look
    is_behind: bool = False  # set only if the agent should be told so
    quiet_since_ns: int = 0  # the latest look that set `is_behind`, or found the checkout current
    in_the_way: list[str] = field(default_factory=list)  # the thread has been told of these files
    # Both are set from before the first file is written until the branch has moved.
    moving_from: str = ""
    moving_to: str = ""


def news_of_lag(own: OwnCheckout, last_work: LastWork | None) -> str:
    """For an agent that has not answered since its checkout was found to be behind."""
    look = read_record(own.host_files / _RECORD, _Look)
    is_news = look and look.is_behind and (not last_work or last_work.ended_ns < look.at_ns)
    return _BEHIND if is_news else ""


class CatchingUp:
    def __init__(
        self, own: OwnCheckout, spec: RunSpec, undo_log: UndoLog, forges: Forges, reporter: Reporter
    ) -> None:
        self._own = own
        self._spec = spec
        self._undo_log = undo_log
        self._forges = forges
        self._reporter = reporter
        self._path = own.host_files / _RECORD

    async def run(self, *, is_new: bool) -> None:
        """Every job finishes a move that was cut short. Only a person's request begins one."""
        last = read_record(self._path, _Look)
        if is_new:
            now = time.time_ns()
            write_record(self._path, _Look(at_ns=now, quiet_since_ns=now, facts=self._facts()))
        elif last and last.moving_to:
            with DirectoryLock(self._own.repo.root, exclusive=True) as lock:
                await lock.acquire()
                await uninterrupted(self._resume_move(last))
        elif self._spec.job is Job.PROMPT and self._is_due(last):
            with DirectoryLock(self._own.repo.root, exclusive=True) as lock:
                if lock.try_acquire():
                    await self._look(last)

    def _facts(self) -> str:
        """All that is known without starting git."""
        own = self._own
        tips = own.snapshot.default.refs if isinstance(own, Clone) else ()
        return " ".join([*tips, "ended" if self._spec.publishing.has_ended else ""])

    def _is_due(self, last: _Look | None) -> bool:
        if not last or last.facts != self._facts():
            return True
        pause = _LOOK_EVERY_SECONDS if self._spec.sessions else last.pause_seconds
        return not 0 <= (time.time_ns() - last.at_ns) / 10**9 < pause

    async def _look(self, last: _Look | None) -> None:
        started_ns = time.time_ns()
        target, is_behind = "", False
        try:
            target, is_behind = await self._compare()
        except (HostError, ForgeError) as error:  # the turn goes on with the files as they are
            log.warning("a checkout was not compared with its base", error=str(error))
        # Work under way is usually behind, which is worth saying once a session, and once a day.
        quiet_since_ns = last.quiet_since_ns if last and is_behind else started_ns
        is_worth_saying = (
            bool(target)
            or self._spec.publishing.has_ended
            or not self._spec.sessions
            or started_ns - quiet_since_ns >= _REMIND_EVERY_NS
        )
        look = _Look(
            at_ns=started_ns,
            facts=self._facts(),
            pause_seconds=pause_after((time.time_ns() - started_ns) / 10**9),
            is_behind=is_behind and is_worth_saying,
            quiet_since_ns=started_ns if is_worth_saying else quiet_since_ns,
        )
        if target:
            await uninterrupted(self._begin_move(look, target, last.in_the_way if last else []))
        else:
            self._note(look)

    def _note(self, look: _Look) -> None:
        with suppress(HostError):  # at worst the next turn looks again
            write_record(self._path, look)

    async def _compare(self) -> tuple[str, bool]:
        """Return the commit to move to, if any, and whether the checkout is behind its base."""
        own = self._own
        if not (await own.default_branch()).refs:
            return "", False
        trusted_tip = await self._trusted_tip() if await self._is_at_rest() else ""
        default = await own.default_branch()
        tip = trusted_tip or await own.view.commit_of(await newer_of(own.view, default))
        head = await own.view.head()
        if await contains(own.view, head, tip):
            return "", False
        may_move = (
            trusted_tip
            and await self._has_no_work_beyond(tip, head)
            # Someone may have worked there while we waited for the remote.
            and await self._is_at_rest()
            and await own.view.head() == head
        )
        return (tip if may_move else ""), True

    async def _has_no_work_beyond(self, tip: str, head: str) -> bool:
        if self._spec.starts_afresh:  # a run that changes a file does not stay silent
            return True
        return await contains(self._own.view, tip, head) or await self._was_merged(head, tip)

    async def _trusted_tip(self) -> str:
        """The base's newest commit. No contract checks a move, so no agent may have chosen it."""
        own = self._own
        if isinstance(own, Clone):
            # The mirror's last refresh may lack the merge.
            may_be_merged = (
                self._spec.publishing.has_ended and read_push_record(own.host_files).shared
            )
            if may_be_merged and not await own.fetch_base_quickly():
                return ""
            return await newer_of(own.view, own.snapshot.default)

        if self._spec.starts_afresh:
            # It goes where a new worktree would start. No earlier work is moved past a contract.
            default = await own.default_branch()
            if default.remote:
                default = await own.fetch_base()
            return await own.main.commit_of(await newer_of(own.main, default))

        # A worktree's agent can move the operator's refs, so only one that is just fetched counts.
        default = await own.default_branch()
        if not default.remote or not default.name:
            return ""
        self._reporter.step("Fetching the base branch")
        is_fetched = await fetch_branches(own.main, default.remote, [default.name])
        self._reporter.step("")
        tracking = f"refs/remotes/{default.remote}/{default.name}"
        return await own.main.commit_of(tracking) if is_fetched else ""

    async def _is_at_rest(self) -> bool:
        """Whether it is on its own branch, with nothing uncommitted and nothing half done."""
        own = self._own
        pushes = read_push_record(own.host_files)
        turn = await asyncio.to_thread(self._undo_log.latest)
        if pushes.merge or pushes.attempt or (turn and turn.was_cut_short):
            return False
        if current_branch(own.repo) != own.branch or commits_being_merged(own.repo):
            return False
        return await self._is_clean()

    async def _is_clean(self) -> bool:
        own = self._own
        # A move leaves a submodule's files alone, so they neither hinder it nor can be lost.
        options = ("--porcelain", "--untracked-files=normal", "--ignore-submodules=all")
        # Only a clone's own index knows what is staged.
        repos = [own.view, own.repo] if isinstance(own, Clone) else [own.repo]
        return not any([await repo.status(*options) for repo in repos])

    async def _was_merged(self, head: str, tip: str) -> bool:
        """Whether the base has all the branch's work under other commit ids, as after a squash."""
        view = self._own.view
        publishing = self._spec.publishing
        link = publishing.pull_request
        if link and not publishing.has_ended:
            return False
        if await has_its_changes(view, tip, head):
            return True

        # A reviewer may have changed the work before it was merged, and then only the forge knows.
        pushes = read_push_record(self._own.host_files)
        if not link or not pushes.shared or not await contains(view, pushes.shared, head):
            return False
        default = await self._own.default_branch()
        # `tip` may be the operator's own copy of the base, which can lack the remote's merge.
        if not await contains(view, tip, default.refs[-1]):
            return False
        ended = await self._forges.of(link.project).get(link)
        was_pushed_too_late = head != ended.head and await contains(view, head, ended.head)
        is_ours = (ended.branch, ended.base) == (pushes.branch, default.name)
        return ended.state is PullState.MERGED and is_ours and not was_pushed_too_late

    async def _begin_move(self, look: _Look, target: str, told_of: list[str]) -> None:
        head = await self._own.view.head()
        try:
            async with open_move(self._own, head, target) as move:
                if in_the_way := await move.files_in_the_way():
                    if in_the_way != told_of:
                        self._tell(_HINDERED, in_the_way)
                    self._note(replace(look, in_the_way=in_the_way))
                    return
                look = replace(look, moving_from=head, moving_to=target)
                write_record(self._path, look)
                await self._complete(move, look, keep=[])
        except HostError as error:
            if look.moving_to and not await self._is_clean():
                raise  # the files are of two commits, until the next job finishes the move
            log.warning("a checkout was not moved to its base", error=str(error))
            self._note(replace(look, moving_from="", moving_to=""))

    async def _resume_move(self, look: _Look) -> None:
        """A person may have worked in the checkout since, as with `threadhand enter`."""
        own = self._own
        is_half_done = (
            current_branch(own.repo) == own.branch
            and await own.view.head() == look.moving_from
            and await own.view.commit_of(f"{look.moving_to}^{{commit}}")
            and not await self._is_clean()
        )
        if not is_half_done:
            await asyncio.to_thread(end_staging, own.repo.root)
            write_record(self._path, _Look(at_ns=0))  # so the next request looks again
            return
        async with open_move(own, look.moving_from, look.moving_to) as move:
            edited = await move.files_in_the_way()
            await self._complete(move, look, keep=edited)
        self._tell(_KEPT, edited)

    async def _complete(self, move: Move, look: _Look, *, keep: list[str]) -> None:
        await move.write_files(keep=keep)
        if not await contains(self._own.view, look.moving_to, look.moving_from):
            self._leave_pushed_branch()
        await move.move_branch()
        self._note(replace(look, is_behind=False, moving_from="", moving_to=""))
        self._tell(_UNFETCHED, await move.unfetched())

    def _tell(self, notice: str, paths: list[str]) -> None:
        if paths:
            self._reporter.notice(notice.format(paths=list_paths(paths)))

    def _leave_pushed_branch(self) -> None:
        """The next push is of new work, and so goes to a new branch."""
        own = self._own
        pushes = read_push_record(own.host_files)
        # The first release pushed under the local name, and kept no record of that.
        names = {*pushes.ended_branches, pushes.branch, self._spec.publishing.branch, own.branch}
        left = PushRecord(
            ended_branches=tuple(sorted(names - {""})), stale_submodules=pushes.stale_submodules
        )
        write_push_record(own.host_files, left)
