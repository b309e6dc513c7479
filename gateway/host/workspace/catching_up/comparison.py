"""Decides whether a checkout is behind its base, and whether it can move without losing work."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass

from gateway.forge.forges import Forges
from gateway.forge.interface import PullState
from gateway.host.workspace.changes.glance import commits_being_merged
from gateway.host.workspace.changes.undo_log import UndoLog
from gateway.host.workspace.clones.clone import Clone
from gateway.host.workspace.git.branches import contains, current_branch, fetch_branches, newer_of
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.host.workspace.push_record import read_push_record
from gateway.host.workspace.reporter import Reporter
from gateway.host.workspace.worktrees.merged import has_its_changes
from gateway.model.runner import RunSpec


@dataclass(frozen=True)
class Standing:
    is_behind: bool = False
    target: str = ""  # the commit to move to; empty if the checkout stays where it is


class Comparison:
    """It may fetch the base, but it changes none of the checkout's files."""

    def __init__(
        self, own: OwnCheckout, spec: RunSpec, undo_log: UndoLog, forges: Forges, reporter: Reporter
    ) -> None:
        self._own = own
        self._spec = spec
        self._undo_log = undo_log
        self._forges = forges
        self._reporter = reporter

    async def standing(self) -> Standing:
        own = self._own
        if not (await own.default_branch()).refs:
            return Standing()
        trusted_tip = await self._trusted_tip() if await self._is_at_rest() else ""
        default = await own.default_branch()
        tip = trusted_tip or await own.view.commit_of(await newer_of(own.view, default))
        head = await own.view.head()
        if await contains(own.view, head, tip):
            return Standing()
        may_move = (
            trusted_tip
            and await self._has_no_work_beyond(tip, head)
            # Someone may have worked there while we waited for the remote.
            and await self._is_at_rest()
            and await own.view.head() == head
        )
        return Standing(is_behind=True, target=tip if may_move else "")

    async def _has_no_work_beyond(self, tip: str, head: str) -> bool:
        if self._spec.starts_afresh:  # only silent runs have used it, and those change no file
            return True
        return await contains(self._own.view, tip, head) or await self._was_merged(head, tip)

    async def _trusted_tip(self) -> str:
        """The base's newest commit, from a source that no agent controls. Empty if there is none.

        The file contract does not check a move, so an agent must not be able to choose its target.
        """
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
            # It holds no earlier work, so it may go wherever a new worktree would start.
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
        return await is_clean(self._own)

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


async def is_clean(own: OwnCheckout) -> bool:
    """Whether the checkout has no uncommitted change, outside its submodules."""
    # A move leaves a submodule's files alone, so they neither hinder it nor can be lost.
    options = ("--porcelain", "--untracked-files=normal", "--ignore-submodules=all")
    # Only a clone's own index knows what is staged.
    repos = [own.view, own.repo] if isinstance(own, Clone) else [own.repo]
    return not any([await repo.status(*options) for repo in repos])
