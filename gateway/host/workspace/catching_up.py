"""Moves a worktree or clone that holds no work of its own to the newest commit of its base.

A channel or a DM is one conversation for ever, and would otherwise answer from the code of its
first day. Between two looks, a turn starts no program here.
"""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace

import structlog

from gateway.forge.forges import Forges
from gateway.forge.interface import ForgeError, PullState
from gateway.host.errors import HostError
from gateway.host.workspace.changes.undo_log import LastWork, UndoLog
from gateway.host.workspace.clones.clone import Clone
from gateway.host.workspace.git.branches import (
    DefaultBranch,
    current_branch,
    fetch_branches,
    newer_of,
)
from gateway.host.workspace.lock import DirectoryLock
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.host.workspace.push_record import PushRecord, read_push_record, write_push_record
from gateway.host.workspace.records import read_record, write_record
from gateway.host.workspace.worktrees.merged import has_its_changes
from gateway.model.runner import Job, RunSpec

log = structlog.get_logger()

_LOOK_EVERY_NS = 300 * 10**9
_RECORD = "catching-up.json"
_BEHIND = (
    "Your branch lacks the newest commits of its base branch. Where newer code could change your "
    "answer, say so. Merge the base branch only if you are asked."
)


@dataclass(frozen=True, kw_only=True)
class _Look:
    """Its field names are a stored format."""

    at_ns: int
    facts: str = ""  # when these change, it is worth looking again
    is_behind: bool = False
    moving_to: str = ""  # until the files are all written


def news_of_lag(own: OwnCheckout, last_work: LastWork | None) -> str:
    """For an agent that has not answered since its checkout was found to be behind."""
    look = read_record(own.host_files / _RECORD, _Look)
    is_news = look and look.is_behind and (not last_work or last_work.ended_ns < look.at_ns)
    return _BEHIND if is_news else ""


class CatchingUp:
    def __init__(self, own: OwnCheckout, spec: RunSpec, undo_log: UndoLog, forges: Forges) -> None:
        self._own = own
        self._spec = spec
        self._undo_log = undo_log
        self._forges = forges
        self._path = own.host_files / _RECORD

    async def run(self, *, is_new: bool) -> None:
        """Every job finishes a move that was cut short. Only a person's request begins one."""
        last = read_record(self._path, _Look)
        look = _Look(at_ns=time.time_ns(), facts=self._facts())
        if is_new:
            write_record(self._path, look)
        elif last and last.moving_to:
            with DirectoryLock(self._own.repo.root, exclusive=True) as lock:
                await lock.acquire()
                await self._move(last)
        elif self._spec.job is Job.PROMPT and self._is_due(last, look):
            with DirectoryLock(self._own.repo.root, exclusive=True) as lock:
                if lock.try_acquire():
                    await self._look(look)

    def _facts(self) -> str:
        """All that is known without starting git."""
        own = self._own
        tips = own.snapshot.default.refs if isinstance(own, Clone) else ()
        return " ".join([*tips, "ended" if self._spec.publishing.has_ended else ""])

    def _is_due(self, last: _Look | None, now: _Look) -> bool:
        if not last or not self._spec.sessions or last.facts != now.facts:
            return True
        return not 0 <= now.at_ns - last.at_ns < _LOOK_EVERY_NS

    async def _look(self, look: _Look) -> None:
        try:
            look = await self._compare(look)
        except (HostError, ForgeError) as error:  # the turn goes on with the files as they are
            log.warning("a checkout was not compared with its base", error=str(error))
        if look.moving_to:
            write_record(self._path, look)
            await self._move(look)
        else:
            with suppress(HostError):  # at worst the next turn looks again
                write_record(self._path, look)

    async def _compare(self, look: _Look) -> _Look:
        own = self._own
        default = await own.default_branch()
        if not default.refs:
            return look
        head = await own.view.head()
        target = await self._trusted_tip(default) if await self._is_at_rest() else ""
        tip = target or await own.view.commit_of(await newer_of(own.view, default))
        if await self._contains(head, tip):
            return look
        if target and (await self._contains(tip, head) or await self._was_merged(head, tip)):
            return replace(look, moving_to=target)
        # Work under way is usually behind, which is worth saying once in each session.
        return replace(look, is_behind=self._spec.publishing.has_ended or not self._spec.sessions)

    async def _trusted_tip(self, default: DefaultBranch) -> str:
        """The base's newest commit. No contract checks a move, so no agent may have chosen it."""
        own = self._own
        if isinstance(own, Clone):
            if self._spec.publishing.has_ended:  # the mirror's last refresh may lack the merge
                default = await own.fetch_base()
            return await newer_of(own.view, default)
        # A worktree's agent can move the operator's refs, so only one that is just fetched counts.
        if default.remote and await fetch_branches(own.main, default.remote, [default.name]):
            return await own.main.commit_of(f"refs/remotes/{default.remote}/{default.name}")
        return ""

    async def _is_at_rest(self) -> bool:
        """Whether it is on its own branch, with nothing uncommitted and nothing half done."""
        own = self._own
        pushes = read_push_record(own.host_files)
        turn = await asyncio.to_thread(self._undo_log.latest)
        if pushes.merge or pushes.attempt or (turn and turn.was_cut_short):
            return False
        if current_branch(own.repo) != own.branch:
            return False
        # A move leaves a submodule's files alone, so they neither hinder it nor can be lost.
        options = ("--porcelain", "--untracked-files=normal", "--ignore-submodules=all")
        # Only a clone's own index knows what is staged.
        repos = [own.view, own.repo] if isinstance(own, Clone) else [own.repo]
        return not any([await repo.status(*options) for repo in repos])

    async def _was_merged(self, head: str, tip: str) -> bool:
        """Whether the base has all the branch's work under other commit ids, as after a squash."""
        publishing = self._spec.publishing
        link = publishing.pull_request
        if link and not publishing.has_ended:
            return False
        if await has_its_changes(self._own.view, tip, head):
            return True
        # A reviewer may have changed the work before it was merged.
        pushes = read_push_record(self._own.host_files)
        if not link or not pushes.shared or not await self._contains(pushes.shared, head):
            return False
        ended = await self._forges.of(link.project).get(link)
        was_pushed_too_late = head != ended.head and await self._contains(head, ended.head)
        is_ours = ended.branch == pushes.branch
        return ended.state is PullState.MERGED and is_ours and not was_pushed_too_late

    async def _move(self, look: _Look) -> None:
        repo = self._own.repo
        head = await self._own.view.head()
        if head != look.moving_to and not await self._contains(look.moving_to, head):
            self._leave_pushed_branch()
        reset = ("reset", "--quiet", "--hard", "--no-recurse-submodules", look.moving_to, "--")
        # A sandbox cannot download a large file, which must not make this fail.
        await repo.git(*reset, writable=repo.history_paths, env={"GIT_LFS_SKIP_SMUDGE": "1"})
        write_record(self._path, replace(look, moving_to=""))

    def _leave_pushed_branch(self) -> None:
        """The next push is of new work, and so goes to a new branch."""
        host_files = self._own.host_files
        pushes = read_push_record(host_files)
        names = {*pushes.ended_branches, pushes.branch, self._spec.publishing.branch} - {""}
        left = PushRecord(
            ended_branches=tuple(sorted(names)), stale_submodules=pushes.stale_submodules
        )
        write_push_record(host_files, left)

    async def _contains(self, commit: str, ancestor: str) -> bool:
        comparison = await self._own.view.run("merge-base", "--is-ancestor", ancestor, commit)
        return comparison.returncode == 0
