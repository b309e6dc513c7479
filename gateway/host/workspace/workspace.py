"""The place where one run works, and what can be asked about its changes."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from backends.files import write_atomically
from gateway.host.errors import HostError
from gateway.host.layout import DataLayout
from gateway.host.subprocesses import MAX_OUTPUT_BYTES, CommandRunner
from gateway.host.workspace.changes.attribution import Attributed, attribute
from gateway.host.workspace.changes.change import Change, combined
from gateway.host.workspace.changes.checkpoints import Checkpoint, Checkpoints
from gateway.host.workspace.changes.footprints import Footprints, Tracker
from gateway.host.workspace.changes.glance import commits_being_merged, head_commit
from gateway.host.workspace.changes.net_changes import net_changes, with_committed
from gateway.host.workspace.changes.shared_contents import SharedContents
from gateway.host.workspace.changes.trusted_commits import TrustedCommits
from gateway.host.workspace.changes.undo_log import TurnChanges, UndoLog
from gateway.host.workspace.changes.upstream import may_have_taken_in, without_upstream
from gateway.host.workspace.contracts.contract import Contract
from gateway.host.workspace.git.branches import find_default_branch
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.head_start import HeadStart
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.host.workspace.storage import writing
from gateway.host.workspace.vetting import is_unvetted


@dataclass(frozen=True, kw_only=True)
class Workspace:
    """Outside a repository, whatever needs git raises a `HostError` that says so."""

    directory: Path  # where the agent runs
    root: Path  # the top of the checkout, or `directory` itself outside a repository
    repo: Repo | None  # for looking at changes; commits are made in `own_checkout.repo`
    own_checkout: OwnCheckout | None
    awaits_worktree: bool  # its own checkout is not ready, so this is the main one
    is_only_for_publishing: bool  # made for `!pr`; other turns work in the shared checkout
    contract: Contract
    conversation: str
    commands: CommandRunner
    layout: DataLayout
    private: Sequence[Path]  # what no checkpoint may copy
    base: str = ""  # as in `Repository`
    head_start: HeadStart | None = None  # set in the first run of a checkout that was a spare

    @property
    def cloned_from(self) -> Path | None:
        """The top of the operator's checkout, if this is a clone of it."""
        if self.own_checkout and self.layout.clone_around(self.root):
            return self.own_checkout.main.root
        return None

    @property
    def original(self) -> Path | None:
        """The folder of the operator's checkout that `directory` is a clone of, if it is one."""
        top = self.cloned_from
        return top / self.directory.relative_to(self.root) if top else None

    def require_repo(self) -> Repo:
        if not self.repo:
            raise HostError(
                f"This needs git, and `{self.directory}` is not in a git repository. "
                "Pick one with `!repo`, run `git init` there, or set WORKSPACE_DIR to one."
            )
        return self.repo

    @cached_property
    def checkpoints(self) -> Checkpoints:
        return self._checkpoints_of(self.require_repo())

    @cached_property
    def undo_log(self) -> UndoLog:
        return UndoLog(self.layout.undo_log(self.conversation, self.require_repo().root))

    @property
    def has_left_shared_checkout(self) -> bool:
        """Whether its agent worked there before the conversation got a checkout of its own."""
        if not self.own_checkout:
            return False
        shared = self.own_checkout.main.root
        return UndoLog(self.layout.undo_log(self.conversation, shared)).last_work() is not None

    def head_at_a_glance(self) -> str:
        """HEAD's commit, read from git's files. Empty if only starting git could tell."""
        return head_commit(self.repo) if self.repo else ""

    async def conversation_changes(self) -> list[Change]:
        """What the conversation's turns have changed in the shared checkout, committed or not.

        Turns that were undone are left out, and so is what the remote's base branch has already.
        """
        shared = self.require_repo()
        if self.own_checkout:
            shared = replace(self.own_checkout.main, commands=self.commands)
        undo_log = UndoLog(self.layout.undo_log(self.conversation, shared.root))
        turns = await asyncio.to_thread(undo_log.turns)
        if not turns:
            return []
        default = await find_default_branch(shared, self.base)
        published = next((ref for ref in default.refs if ref.startswith("refs/remotes/")), "")
        return await net_changes(self._checkpoints_of(shared), turns, published)

    async def pending_changes(self, merged: str = "") -> list[Change]:
        """The changes that `!diff` shows.

        In a worktree or clone, that is all since it left its base, or since the commit `merged` if
        that is newer. In the shared checkout, it is all that is uncommitted, and what the
        conversation has committed.
        """
        if self.awaits_worktree:
            raise HostError(
                "There is nothing to show: this conversation's checkout is not set up yet. "
                "That happens as its next turn starts, or is happening now."
            )
        head = await self.checkpoints.head()
        if self.own_checkout:
            start = await _fork(self.own_checkout) or head
            if merged and await self.own_checkout.view.query("merge-base", start, merged) == start:
                start = merged  # it is the newer of the two
            return await self.checkpoints.since(Checkpoint(start))
        uncommitted = await self.checkpoints.since(Checkpoint(head))
        if own := await self.conversation_changes():
            return with_committed(uncommitted, own, await asyncio.to_thread(self.undo_log.turns))
        return uncommitted

    def track(self, turn_id: str) -> Tracker | None:
        """Let other runs see what this one does.

        None in a worktree or clone, which has no others.
        """
        if self.own_checkout:
            return None
        return Tracker(self._footprints, turn_id, self.root, self.directory)

    async def changes_since(self, turn: TurnChanges) -> Attributed:
        """The turn's changes: those of its earlier runs, and all since its checkpoint `start`.

        What came from the base branch is left out, and so is what other runs have changed.
        """
        start = turn.start
        watch = self.contract.watch(turn.watched)
        now = await self.checkpoints.take(watch, also=start.files)
        changes = await self.checkpoints.between(start, now, watch)
        if may_have_taken_in(start, now, changes):
            objects = self.checkpoints.objects
            changes = await without_upstream(changes, start, now, objects, self._trusted(start))
        found = Attributed(changes)
        if changes and not self.own_checkout:
            found = await asyncio.to_thread(
                attribute, changes, turn.turn_id, start.taken_ns, self._footprints, self.root
            )
        # What the turn has clearly done since `start` counts, even to a file that was unclear.
        both = combined(turn.carried, found.own)
        own = [change for change in both if change.path not in found.unclear]
        return Attributed(own, tuple(sorted({*turn.unclear, *found.unclear})))

    async def have_others_worked_since(self, turn: TurnChanges) -> bool:
        runs = await asyncio.to_thread(self._footprints.since, turn.start.taken_ns)
        return any(run.turn_id != turn.turn_id for run in runs)

    async def unchecked_breaches(self) -> list[str]:
        """The files that break the contract, if the last turn was cut short before its check."""
        if not self.contract.has_globs:
            return []
        turn = self.undo_log.latest()
        if not turn or not turn.was_cut_short:
            return []
        found = await self.changes_since(turn)
        paths = [*(change.path for change in found.own), *found.unclear]
        return sorted(path for path in paths if self.contract.objection(path))

    async def revert(self, changes: Sequence[Change], patch_name: str) -> Path:
        """Put the files back, and return the path of a patch of what was reverted.

        The patch is saved first, since a person may have been editing the same files.
        """
        patch = await self.checkpoints.diff(changes, "--patch", "--binary")
        if len(patch) >= MAX_OUTPUT_BYTES:
            raise HostError("Nothing was reverted: the patch is too large to save. Revert by hand.")
        path = self.layout.unused_patch(patch_name)
        with writing("the patch of what is to be reverted"):
            self.layout.patches.mkdir(parents=True, exist_ok=True)
            write_atomically(path, patch, sync=False)
        await self.checkpoints.restore(changes)
        return path

    @property
    def _footprints(self) -> Footprints:
        return Footprints(self.layout.runs_in(self.root))

    def _checkpoints_of(self, repo: Repo) -> Checkpoints:
        return Checkpoints(
            repo,
            self.layout.checkpoint_store(self.conversation),
            [path.resolve() for path in self.private],
            SharedContents(self.layout, self.conversation),
        )

    def _trusted(self, start: Checkpoint) -> TrustedCommits:
        last_work = self.undo_log.last_work()
        repo = self.require_repo()
        return TrustedCommits(
            repo=repo,
            own_checkout=self.own_checkout,
            reflog_size=start.reflog_size,
            base=self.base,
            may_go_online=not is_unvetted(self.layout, repo),
            first_turn_ns=last_work.first_began_ns if last_work else start.taken_ns,
        )


async def _fork(checkout: OwnCheckout) -> str:
    """The default branch's newest commit that the checkout has, or is merging. Empty if none."""
    view = checkout.view
    default = await checkout.default_branch()
    fork = await view.query("merge-base", "HEAD", *default.refs)
    for commit in commits_being_merged(view):
        newer = await view.query("merge-base", commit, *default.refs)
        if newer and await view.query("merge-base", fork, newer) == fork:
            fork = newer
    return fork
