"""From the checkout's work to a push: take in, plan, ask, commit, push, and again if need be."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, replace

from gateway.host.errors import HostError
from gateway.host.jobs.news import telling_agent_if_push_fails
from gateway.host.jobs.publishing.approval import Approval
from gateway.host.jobs.publishing.branch import ForgeBranch
from gateway.host.jobs.publishing.committing import (
    commit_all,
    insist_on_approved,
    run_pre_push_hook,
)
from gateway.host.jobs.publishing.cover import reasons_in_commits, reasons_to_ask
from gateway.host.jobs.publishing.ownership import remember_new_commits
from gateway.host.jobs.publishing.planning.own_work import own_work
from gateway.host.jobs.publishing.planning.plan import NothingNew, Plan, make_plan
from gateway.host.jobs.publishing.signing import signed
from gateway.host.jobs.publishing.taking_in.cases import take_in
from gateway.host.workspace.filling.large_files import upload_large_files
from gateway.host.workspace.git.branches import contains
from gateway.host.workspace.push_record import Fix, Push

MAX_ROUNDS = 5  # each but the first means that someone else was quicker


@dataclass(frozen=True)
class Declined:
    text: str


async def push_work(branch: ForgeBranch, fix: Fix | None = None) -> Plan | NothingNew | Declined:
    """Return the plan once it is pushed. `branch` must have just been refreshed."""
    stop = branch.context.progress.stop
    with closing(Approval(branch)) as approval, telling_agent_if_push_fails(branch.context):
        for _ in range(MAX_ROUNDS):
            if fix and not (branch.tip and branch.name == branch.context.spec.publishing.branch):
                return Declined("Nothing was pushed: the pull request or its branch has ended.")
            await take_in(branch)
            async with stop.scope():
                plan = await make_plan(branch)
                if isinstance(plan, NothingNew):
                    return plan
                if fix and plan.check.failed:
                    return Declined(f"Nothing was pushed. {plan.check.text}")
                reasons = await reasons_to_ask(branch, plan, fix) if fix else []
                is_covered = fix and branch.context.spec.publishing.is_covered
                needs_card = not is_covered or plan.is_forced or bool(reasons)
                if needs_card and not approval.covers(plan):
                    if not await approval.ask(plan, reasons):
                        return Declined("Nothing was published: the request was denied.")
                    await _insist_on_same_files(branch, plan)
                if await _has_moved(branch, plan):
                    if branch.pushed_by_this_turn:  # the push of a killed run has arrived
                        return plan
                    continue
                push = await _commit(branch, plan, was_approved=needs_card)
            # From here on a stop must wait, or we would not know whether the push had happened.
            if push and await _push(branch, plan, push):
                return plan
    raise HostError(
        f"Nothing was pushed: the branch changed {MAX_ROUNDS} times while we tried. "
        "Send `!pr` again when it is quiet."
    )


async def _insist_on_same_files(branch: ForgeBranch, plan: Plan) -> None:
    if await own_work(branch, plan.work.baseline.published) != plan.work:
        raise HostError("The files changed while the request waited. Send `!pr` again.")


async def _has_moved(branch: ForgeBranch, plan: Plan) -> bool:
    """Refresh the branch, and return whether the plan is out of date."""
    before = (branch.name, branch.tip)
    await branch.refresh()
    is_taken = plan.is_new_name and plan.name in await branch.taken_names()
    return is_taken or (branch.name, branch.tip) != before


async def _commit(branch: ForgeBranch, plan: Plan, *, was_approved: bool) -> Push | None:
    """Commit, check and sign the work. None if a hook has changed a fix so that it needs a card."""
    branch.context.progress.step("Committing and pushing")
    checkout = branch.checkout
    baseline = plan.work.baseline
    commit = await commit_all(branch, plan)
    await run_pre_push_hook(branch, plan.name, commit)
    exported = await checkout.export(commit)
    if not was_approved and await reasons_in_commits(exported, baseline, commit):
        return None
    # Check the commit itself: a hook may have changed it, and for a clone the plan rests on what
    # the agent's repository told us.
    is_worktree = exported is checkout.repo
    await insist_on_approved(exported, commit, plan, hooks_may_edit=is_worktree)
    commit = await signed(checkout, exported, commit, [baseline.published, *baseline.base_refs])

    is_fast_forward = not branch.tip or await contains(exported, commit, branch.tip)
    if not is_fast_forward and not plan.is_forced:
        raise HostError(
            "Nothing was pushed: the commits changed while they were being published. "
            "A hook may have done that. Send `!pr` again."
        )
    await upload_large_files(branch.context.layout, checkout, exported, commit)
    await remember_new_commits(branch, exported, commit, baseline.published)
    return Push(
        turn_id=branch.context.spec.turn_id,
        branch=plan.name,
        commit=commit,
        replaces="" if is_fast_forward else branch.tip,
        title=plan.proposal.title,
        description=plan.proposal.description,
        was_approved=was_approved,
        covered_fixes=plan.covered_fixes,
    )


async def _push(branch: ForgeBranch, plan: Plan, push: Push) -> bool:
    """False if someone else was quicker. `branch` then shows what they did."""
    earlier = branch.record.attempt  # of a run that was killed, and it may still arrive
    branch.store(replace(branch.record, attempt=push))
    result = await branch.remote.push(push.commit, push.branch, expected=branch.tip)
    # Two conversations can make the very same commit, and choose the same name for its branch.
    may_be_anothers = plan.is_new_name and result.was_there
    if not result.problem and not may_be_anothers:
        await branch.note_pushed(push)
        return True
    if result.was_declined or may_be_anothers:
        branch.store(replace(branch.record, attempt=earlier))
    try:
        has_moved = await _has_moved(branch, plan)
    except HostError as error:
        raise HostError(result.problem or str(error)) from None  # the push's own problem says more
    if branch.pushed_by_this_turn:  # the remote's answer was lost, or the earlier push has arrived
        return True
    if result.problem and not has_moved:
        raise HostError(result.problem)
    return False
