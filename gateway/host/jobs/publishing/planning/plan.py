"""Works out what a push would publish."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from gateway.forge.interface import Proposal
from gateway.host.jobs.publishing.branch import ForgeBranch
from gateway.host.jobs.publishing.history import commits_of, messages_of
from gateway.host.jobs.publishing.planning.check import CheckReport, check_result
from gateway.host.jobs.publishing.planning.holdback import Holdback, hold_back
from gateway.host.jobs.publishing.planning.names import free_branch_name
from gateway.host.jobs.publishing.planning.own_work import OwnWork, own_work, published_commit
from gateway.host.jobs.publishing.proposal.text import as_title
from gateway.host.jobs.publishing.proposal.writer import (
    chosen_title,
    fix_message,
    plain_title,
    propose,
)
from gateway.host.workspace.changes.change import Change
from gateway.host.workspace.changes.diffstat import diffstat
from gateway.host.workspace.git.branches import contains
from gateway.model.runner import Job


@dataclass(frozen=True)
class NothingNew:
    remarks: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Plan:
    name: str  # of the branch on the forge
    is_new_name: bool  # if another branch takes it first, we choose again
    base: str
    work: OwnWork
    holdback: Holdback
    changes: list[Change]  # those of `work` that are not held back
    shown: list[Change]  # on the card: `changes`, or for a new branch all since the base
    diffstat: str  # of `shown`
    check: CheckReport
    proposal: Proposal
    is_update: bool  # the pull request exists, so `proposal` is only a commit's message
    is_forced: bool
    covered_fixes: int

    def fingerprint(self) -> str:
        """An approval outlives a restart or others' commits, if our own part stays the same.

        The hub stores this, so it changes if `Change` or `Proposal` or one of their fields is
        renamed. A card that waits across such an upgrade is then asked anew.
        """
        facts = (
            "" if self.is_new_name else self.name,
            self.base,
            self.proposal,
            self.shown,
            self.holdback.paths,
            self.check.failed,
            self.is_forced,
            self.covered_fixes,
        )
        return hashlib.sha256(repr(facts).encode()).hexdigest()


async def make_plan(branch: ForgeBranch) -> Plan | NothingNew:
    """Call `take_in` first."""
    context = branch.context
    workspace = context.workspace
    published = await published_commit(branch)
    work = await own_work(branch, published)
    if branch.tip == work.head and not work.uncommitted:
        return NothingNew(())

    pending = await workspace.pending_changes()
    if not pending and not branch.tip:
        return NothingNew(())
    check = await check_result(context)
    if check.text:  # it may have put back what a killed check had changed
        work = await own_work(branch, published)
        pending = await workspace.pending_changes()
    holdback = await hold_back(branch, work, check.by_products)
    changes = _without(work.changes, holdback.paths)
    since_base = _without(pending, holdback.paths)
    shown = changes if branch.tip else since_base
    needs_commit = bool(
        changes if holdback.squash_onto else _without(work.uncommitted, holdback.paths)
    )
    parents = holdback.squash_onto or (work.head,)
    is_on_remote_already = not needs_commit and parents == (branch.tip,)
    if is_on_remote_already or not (since_base or shown):
        return NothingNew(holdback.remarks)

    is_update = _has_pull_request(branch)
    if is_update and not needs_commit:
        proposal = Proposal(await _title_without_commit(branch, work), "")
    elif context.spec.job is Job.MEND:
        proposal = fix_message(context.spec)
    else:
        proposal = await propose(context, changes if is_update else since_base, is_update=is_update)
    paths = [change.path for change in shown]
    keeps_tip = holdback.squash_onto or await contains(branch.checkout.view, work.head, branch.tip)
    return Plan(
        name=branch.name or free_branch_name(proposal.title, paths, await branch.taken_names()),
        is_new_name=not branch.name,
        base=branch.base,
        work=work,
        holdback=holdback,
        changes=changes,
        shown=shown,
        diffstat=await diffstat(workspace.checkpoints, shown),
        check=check,
        proposal=proposal,
        is_update=is_update,
        is_forced=bool(branch.tip) and not keeps_tip,
        covered_fixes=context.spec.publishing.covered_fixes,
    )


def _has_pull_request(branch: ForgeBranch) -> bool:
    """Whether the branch has an open one. If the forge cannot be asked, the hub's record counts."""
    known_to_hub = branch.context.spec.publishing.pull_request_of(branch.name)
    return bool(branch.pull_request or (branch.tip and known_to_hub))


async def _title_without_commit(branch: ForgeBranch, work: OwnWork) -> str:
    """The subject of our newest commit.

    A merge counts only if there is no other: one that we make while the card waits would change
    the title, and so need a second card.
    """
    context = branch.context
    if chosen_title(context.spec):
        return plain_title(context)
    view = branch.checkout.view
    ours = await commits_of(
        view, work.head, "--no-merges", without=[branch.tip, *branch.default.refs]
    )
    [message] = await messages_of(view, ours[-1:] or [work.head])
    return as_title(context.masker.mask(message).partition("\n")[0]) or plain_title(context)


def _without(changes: Sequence[Change], paths: Sequence[str]) -> list[Change]:
    left_out = set(paths)
    return [change for change in changes if change.path not in left_out]
