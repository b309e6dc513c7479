"""A fix for the conversation's pull request, pushed unasked if an earlier approval covers it."""

from __future__ import annotations

import time
from dataclasses import replace

from backends.text import paragraphs
from backends.types import ErrorKind
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.prompt import STOPPED, answer
from gateway.host.jobs.publishing.branch import ForgeBranch
from gateway.host.jobs.publishing.planning.check import check_result, note_passed
from gateway.host.jobs.publishing.planning.own_work import own_work
from gateway.host.jobs.publishing.planning.plan import NothingNew
from gateway.host.jobs.publishing.pushing import Declined, push_work
from gateway.host.jobs.publishing.report import report_push
from gateway.host.jobs.publishing.taking_in.cases import merge_base_branch, take_in
from gateway.host.jobs.publishing.taking_in.conflicts import merge_turn_id
from gateway.host.workspace.contracts.contract import can_write
from gateway.host.workspace.git.branches import contains
from gateway.host.workspace.push_record import Fix
from gateway.interrupt import Interrupted
from gateway.model.runner import Outcome, RepairTicket

_CONFLICT = "conflict"  # the kind of a ticket that asks for the base branch to be merged


async def mend(context: JobContext) -> Outcome:
    """Have the agent fix the pull request, and push the fix.

    Each step is stored when it is done, so a run after a kill repeats none.
    """
    checkout = context.workspace.own_checkout
    if not checkout or not can_write(context.spec):
        return await answer(context)
    async with context.progress.stop.scope():
        context.progress.step("Looking at the remote")
        branch = await ForgeBranch.open(context, checkout)
        fix = await _begin(branch)
    if branch.ended and not branch.pushed_by_this_turn:
        ended = f"{branch.how_it_ended}, so nothing was pushed."
        return Outcome(text=paragraphs(fix.answer or "", ended), changed=fix.changed)

    if fix.answer is None:
        fix = await _take_in(branch, fix)
        context.progress.step("")
        outcome = await _work(branch, fix)
    else:
        outcome = Outcome(text=fix.answer, changed=fix.changed)
    if branch.pushed_by_this_turn:
        return _combined(outcome, await report_push(branch, None))
    if outcome.is_error or outcome.stopped or not (outcome.changed or fix.has_merged_base):
        remarks = " ".join([*branch.remarks, "Nothing was pushed."])
        return replace(outcome, text=paragraphs(outcome.text, remarks))
    return _combined(outcome, await _push(branch, fix))


async def _begin(branch: ForgeBranch) -> Fix:
    """The stored progress of this turn's fix, or a new one."""
    turn_id = branch.context.spec.turn_id
    latest = branch.context.workspace.undo_log.latest()
    latest_turn = latest.turn_id if latest else ""
    fix = branch.record.fix
    if not fix or fix.turn_id != turn_id:
        earlier_work = await _unpublished_paths(branch)
        fix = Fix(turn_id=turn_id, after_turn=latest_turn, earlier_work=earlier_work)
    elif latest_turn not in (fix.after_turn, turn_id, merge_turn_id(turn_id)):
        fix = replace(fix, let_others_run=True)
    return _store(branch, fix)


async def _unpublished_paths(branch: ForgeBranch) -> tuple[str, ...]:
    view = branch.checkout.view
    is_up_to_date = await contains(view, await view.head(), branch.tip)
    work = await own_work(branch, branch.tip if is_up_to_date else await branch.shared())
    return tuple(sorted(work.touched | {change.path for change in work.changes}))


async def _take_in(branch: ForgeBranch, fix: Fix) -> Fix:
    """Bring in what others pushed, and the base if it conflicts, once for each turn.

    After the agent has begun, whatever came in would count as its changes.
    """
    if fix.has_taken_in:
        return fix
    await take_in(branch)
    if branch.tip and any(ticket.kind == _CONFLICT for ticket in branch.context.spec.tickets):
        await merge_base_branch(branch)
        fix = replace(fix, has_merged_base=await branch.checkout.view.head() != branch.tip)
    return _store(branch, replace(fix, has_taken_in=True))


async def _work(branch: ForgeBranch, fix: Fix) -> Outcome:
    """Have the agent deal with the tickets, unless merging the base was all that was needed."""
    context = branch.context
    tickets = [ticket for ticket in context.spec.tickets if ticket.kind != _CONFLICT]
    is_only_a_conflict = bool(context.spec.tickets) and not tickets
    if is_only_a_conflict and fix.has_merged_base:
        async with context.progress.stop.scope():
            check = await check_result(context)
        if check.failed:
            tickets.append(RepairTicket(issue_id="check", kind="check_failed", message=check.text))

    if is_only_a_conflict and not tickets:
        outcome = Outcome(text=f"The work has no conflict with `{branch.default.name}` now.")
    else:
        spec = replace(context.spec, tickets=tuple(tickets))
        began_ns = time.time_ns()
        outcome = await answer(replace(context, spec=spec))
        if not outcome.is_error and not outcome.stopped:
            await note_passed(context, began_ns)
    if not outcome.is_error and not outcome.stopped:
        text = context.masker.mask(outcome.text)
        _store(branch, replace(fix, answer=text, changed=outcome.changed))
    return outcome


async def _push(branch: ForgeBranch, fix: Fix) -> Outcome:
    """Whatever goes wrong here, the agent's answer must still reach the thread."""
    progress = branch.context.progress
    try:
        async with progress.stop.scope():
            await progress.regain_slot()
        result = await push_work(branch, fix)
    except Interrupted:
        return Outcome(text=f"{STOPPED} Nothing was pushed.", stopped=True)
    except HostError as error:
        return Outcome(text=str(error), is_error=True, error_kind=ErrorKind.FAILED)
    if isinstance(result, Declined):
        return Outcome(text=result.text)
    if isinstance(result, NothingNew):
        return Outcome(text=" ".join(["There is nothing new to push.", *result.remarks]))
    return await report_push(branch, result)


def _store(branch: ForgeBranch, fix: Fix) -> Fix:
    branch.store(replace(branch.record, fix=fix))
    return fix


def _combined(answered: Outcome, pushed: Outcome) -> Outcome:
    return replace(
        pushed,
        text=paragraphs(answered.text, pushed.text),
        backend=answered.backend,
        files=answered.files,
        changed=answered.changed,
    )
