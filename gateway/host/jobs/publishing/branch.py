"""A conversation's branch on the forge: its name, where it is now, and what we have pushed."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Self

from gateway.forge.interface import PullRequest, PullState
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.publishing import pull_request
from gateway.host.jobs.publishing.history import commits_of, has_commit, merge_bases
from gateway.host.jobs.publishing.proposal.text import CREDIT
from gateway.host.jobs.publishing.remote import Remote
from gateway.host.workspace.git.branches import DefaultBranch, contains
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.host.workspace.push_record import (
    Push,
    PushRecord,
    branches_of_neighbours,
    read_push_record,
    write_push_record,
)

NO_REMOTE = "There is no remote to push to. The operator adds one with `git remote add origin URL`."


class ForgeBranch:
    """Lasts for one run, which has the checkout to itself. `refresh` brings it up to date."""

    def __init__(
        self, context: JobContext, checkout: OwnCheckout, default: DefaultBranch, remote: Remote
    ) -> None:
        self.context = context
        self.checkout = checkout
        self.default = default
        self.remote = remote
        self.record = read_push_record(checkout.host_files)
        self.name = ""  # empty if the next push is to choose one
        self.tip = ""  # empty if the remote has no such branch
        self.pull_request: PullRequest | None = None  # the branch's open one
        self.ended: PullRequest | None = None  # the merged or closed one of our last branch
        self.remarks: list[str] = []  # sentences about what this run has done to the checkout
        self._tips: dict[str, str] = {}

    @classmethod
    async def open(cls, context: JobContext, checkout: OwnCheckout) -> Self:
        default = await checkout.default_branch()
        if not default.remote:
            raise HostError(NO_REMOTE)
        remote = Remote(default.remote, checkout, await checkout.connect())
        branch = cls(context, checkout, default, remote)
        await branch._adopt_earlier_pushes()
        try:
            await branch.refresh()
        except HostError:
            if not branch.pushed_by_this_turn:  # the hub must be told of a push, even so
                raise
        return branch

    @property
    def base(self) -> str:
        return self.pull_request.base if self.pull_request else self.default.name

    @property
    def pushed_by_this_turn(self) -> Push | None:
        latest = self.record.latest
        return latest if latest and latest.turn_id == self.context.spec.turn_id else None

    @property
    def how_it_ended(self) -> str:
        """Such as "URL was merged", for a sentence. Empty if no pull request has ended."""
        return f"{self.ended.link.url} was {self.ended.state}" if self.ended else ""

    def store(self, record: PushRecord) -> None:
        if record != self.record:
            write_push_record(self.checkout.host_files, record)
            self.record = record

    async def refresh(self) -> None:
        """Ask the remote and the forge how things stand, and fetch what is new."""
        listing = await self.remote.listing()
        self._tips = listing.tips
        await self._check_last_attempt()
        self.name = self._known_name()
        await self._look_at_pull_request()
        if self.name and self.name in (self.base, self.default.name, listing.default):
            raise HostError(
                f"`{self.name}` is the base or the default branch, and those are never pushed."
            )
        tip = self._tips.get(self.name, "")
        if tip != self.tip:
            self.tip = await self.remote.fetch(self.name, tip) if tip else ""
        if self.record.shared:
            await self.checkout.receive(self.record.shared)
        if self._tips.get(self.default.name) not in (None, await self._known_base_tip()):
            self.default = await self.checkout.fetch_base()

    async def base_tip(self) -> str:
        """The remote's newest commit of the base branch."""
        known = await self._known_base_tip()
        listed = self._tips.get(self.default.name, "")
        if not listed or not await contains(self.checkout.view, known, listed):
            raise HostError(
                f"Nothing was pushed: the newest commits of `{self.default.name}` could not be "
                f"fetched from `{self.remote.name}`. Try again later."
            )
        return known

    async def is_on_remote(self, commit: str) -> bool:
        """Whether the remote has the commit in our branch or in the base, by its own listing."""
        for tip in (self.tip, self._tips.get(self.default.name, "")):
            if tip and await contains(self.checkout.view, tip, commit):
                return True
        return False

    async def fork_point_of(self, commit: str) -> str:
        """The newest commit of the base branch that this one has."""
        bases = await merge_bases(self.checkout.view, commit, *self.default.refs)
        if not bases:
            raise HostError(
                "Nothing was pushed: the branch has no history in common with the default branch. "
                "Ask the agent to put its work on top of that, and send `!pr` again."
            )
        return bases[0]

    async def shared(self) -> str:
        """The remote branch's newest commit that we have pushed or taken in.

        Empty if there is none, or if git no longer has it.
        """
        shared = self.record.shared
        return shared if await has_commit(self.checkout.view, shared) else ""

    async def taken_names(self) -> set[str]:
        """The names on the remote, and those that any conversation here has pushed to.

        The latter count even if the branch was deleted, since that conversation may push again.
        """
        neighbours = await asyncio.to_thread(branches_of_neighbours, self.checkout.host_files)
        return {*self._tips, *neighbours, self.context.spec.publishing.branch}

    async def note_pushed(self, push: Push) -> None:
        earlier = {self.record.branch, self.context.spec.publishing.branch} - {"", push.branch}
        record = replace(
            self.record,
            branch=push.branch,
            ended_branches=tuple(sorted({*self.record.ended_branches, *earlier})),
            shared=push.commit,
            copies={},
            attempt=None,
            latest=push,
        )
        with suppress(HostError):  # the stored attempt leads the next run to the same result
            self.store(record)
        self.record = record
        self.name = push.branch
        await self.checkout.note_shared(self.remote.name, push.branch, push.commit)

    async def note_taken_in(self) -> None:
        """Record that the checkout has the remote's branch, but for what a forced push replaces."""
        self.store(replace(self.record, branch=self.name, shared=self.tip))
        await self.checkout.note_shared(self.remote.name, self.name, self.tip)

    def leave(self, name: str) -> None:
        """Forget a branch whose pull request was merged, so that the next push makes a new one."""
        ended = (*self.record.ended_branches, name)
        self.store(PushRecord(ended_branches=ended, stale_submodules=self.record.stale_submodules))

    async def _known_base_tip(self) -> str:
        return await self.checkout.view.commit_of(self.default.refs[-1])

    async def _adopt_earlier_pushes(self) -> None:
        """Make a record for a branch that is on the remote, but has none.

        The checkout may have started from that branch, or an older release may have pushed it.
        """
        if self.record != PushRecord():
            return
        shared = await self.checkout.pushed_commit(self.remote.name)
        if not shared:
            return
        await self.checkout.receive(shared)
        name = self.context.spec.publishing.branch or self.checkout.branch
        ours = []
        if name == self.checkout.branch:
            ours = await commits_of(
                self.checkout.view, shared, f"--grep=^{CREDIT}", without=self.default.refs
            )
        self.store(PushRecord(branch=name, shared=shared, our_commits=tuple(ours)))

    async def _check_last_attempt(self) -> None:
        """Find out whether a push arrived although its run was killed or its connection broke."""
        attempt = self.record.attempt
        if not attempt or attempt.branch not in self._tips:
            return
        repo = self.remote.connection.repo
        tip = await self.remote.fetch(attempt.branch, self._tips[attempt.branch])
        if attempt.replaces and await contains(repo, tip, attempt.replaces):
            return
        if await contains(repo, tip, attempt.commit):
            await self.note_pushed(attempt)

    def _known_name(self) -> str:
        """The branch's name on the forge: the hub's, or our record's, or the checkout's own.

        Names whose pull request has ended are passed over. The hub's may be out of date after a
        kill, and our record's after a move between hosts.
        """
        local = self.checkout.branch if self.checkout.branch in self._tips else ""
        names = (self.context.spec.publishing.branch, self.record.branch, local)
        return next((name for name in names if name and name not in self.record.ended_branches), "")

    async def _look_at_pull_request(self) -> None:
        self.pull_request = None
        if not self.name:
            return
        found = await pull_request.current(self.context, self.checkout, self.name)
        if not found or found.branch != self.name:
            found = await self._unnoticed_ending()
        if not found:
            return
        if found.state is not PullState.OPEN:
            self.ended = found
            self.name = ""
        elif found.is_from_fork:
            raise HostError(f"The branch of {found.link.url} is in a fork, where we cannot push.")
        else:
            self.pull_request = found
            self.ended = None

    async def _unnoticed_ending(self) -> PullRequest | None:
        """The branch's ended pull request, if the hub never knew it, as when a person opened it."""
        shared = self.record.shared
        if not shared or self.context.spec.publishing.pull_request_of(self.name):
            return None
        ended = await pull_request.last_ended(self.context, self.checkout, self.name)
        if not ended:
            return None
        # Someone else's branch may have had this name before, so its commit must be one of ours.
        is_branch_tip = ended.head == self._tips.get(self.name)
        if is_branch_tip or await contains(self.checkout.view, shared, ended.head):
            return ended
        return None
