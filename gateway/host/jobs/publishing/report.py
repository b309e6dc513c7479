"""Once the branch is on the remote: opens or updates its pull request, and makes the outcome."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import structlog

from backends.text import paragraphs
from backends.types import ErrorKind
from gateway.forge.interface import Proposal
from gateway.host.jobs.prompt import STOPPED
from gateway.host.jobs.publishing.approval import record_covered_push
from gateway.host.jobs.publishing.branch import ForgeBranch
from gateway.host.jobs.publishing.history import changes_between
from gateway.host.jobs.publishing.planning.plan import NothingNew, Plan
from gateway.host.jobs.publishing.proposal.writer import chosen_title, plain_title
from gateway.host.jobs.publishing.pull_request import Opened, open_or_update
from gateway.host.workspace.changes.diffstat import changed_paths, diffstat
from gateway.interrupt import Interrupted
from gateway.model.publishing import Published
from gateway.model.runner import Job, Outcome
from gateway.text import short_commit

log = structlog.get_logger()

NO_CHANGES = "There are no changes to publish."


async def report_push(branch: ForgeBranch, plan: Plan | None) -> Outcome:
    """The outcome of this turn's push. It tells of the push even if the pull request fails.

    There is no `plan` if a killed run made the push.
    """
    push = branch.pushed_by_this_turn
    assert push
    if not push.was_approved:
        record_covered_push(branch, push)
    verb = "Force-pushed" if push.replaces else "Pushed"
    pushed = f"{verb} `{push.branch}` to `{branch.remote.name}` at `{short_commit(push.commit)}`."
    published = Published(
        branch=push.branch,
        base=branch.base,
        commit=push.commit,
        pull_request=branch.pull_request.link if branch.pull_request else None,
        was_approved=push.was_approved,
        covered_fixes=push.covered_fixes,
    )
    changed = changed_paths(plan.shown) if plan else ()
    outcome = Outcome(text="", changed=changed, commit=push.commit, published=published)
    if branch.ended and branch.ended.branch == push.branch:
        return replace(outcome, text=f"{pushed} {branch.how_it_ended}.")
    if not push.was_approved:  # a fix that nobody saw opens no pull request
        sentence = f"Updated {published.pull_request.url}" if published.pull_request else ""
        remarks = _remarks(branch, plan.holdback.remarks if plan else ())
        return replace(outcome, text=paragraphs(sentence, pushed, remarks))

    try:
        async with branch.context.progress.stop.scope():
            opened = await _open(branch, push.branch, Proposal(push.title, push.description))
    except Interrupted:
        text = f"{pushed} {STOPPED} Send `!pr` again for the pull request."
        return replace(outcome, text=text, stopped=True)
    except Exception as error:
        log.exception("no pull request after a push")
        text = paragraphs(f"{pushed} Send `!pr` again for the pull request.", str(error))
        return replace(outcome, text=text, is_error=True, error_kind=ErrorKind.FAILED)
    parts = [opened.sentence, pushed] if opened.link else [f"{pushed} {opened.sentence}"]
    if plan:
        parts.append(_remarks(branch, plan.holdback.remarks))
    if plan and branch.context.spec.job is Job.PUBLISH:  # a fix's answer has a diffstat already
        parts.append(plan.diffstat)
    link = opened.link or published.pull_request
    published = replace(published, pull_request=link, is_new=opened.is_new)
    return replace(outcome, text=paragraphs(*parts), published=published)


async def report_nothing_new(branch: ForgeBranch, nothing: NothingNew) -> Outcome:
    """The outcome when nothing needs pushing. The pull request may still be opened or retitled."""
    context = branch.context
    remarks = _remarks(branch, nothing.remarks)
    if not branch.tip:
        ended = f"{branch.how_it_ended}." if branch.ended else ""
        return Outcome(text=" ".join(filter(None, (NO_CHANGES, ended, remarks))))

    found = branch.pull_request
    if found and not chosen_title(context.spec):
        opened = Opened(found.link, False, f"The pull request is {found.link.url}")
    else:
        async with context.progress.stop.scope():
            opened = await _open(branch, branch.name, _proposal_for_pushed_work(branch))
    text = paragraphs(
        f"There is nothing new to push to `{branch.name}`. {opened.sentence}", remarks
    )
    known = context.spec.publishing
    if known.branch == branch.name and opened.link in (None, known.pull_request):
        return Outcome(text=text)

    # The hub has yet to learn of the branch or its pull request.
    latest = branch.record.latest
    published = Published(
        branch=branch.name,
        base=branch.base,
        commit=branch.tip,
        pull_request=opened.link,
        is_new=opened.is_new,
        covered_fixes=latest.covered_fixes if latest else 0,
    )
    return Outcome(text=text, commit=branch.tip, published=published)


def _remarks(branch: ForgeBranch, further: Sequence[str]) -> str:
    return " ".join([*dict.fromkeys(branch.remarks), *further])


def _proposal_for_pushed_work(branch: ForgeBranch) -> Proposal:
    """The text that was approved with the push, if we have it. No card shows this one."""
    context = branch.context
    latest = branch.record.latest
    if latest:
        title = plain_title(context) if chosen_title(context.spec) else latest.title
        return Proposal(title, latest.description)
    return Proposal(plain_title(context), "")


async def _open(branch: ForgeBranch, name: str, proposal: Proposal) -> Opened:
    context = branch.context
    summary = ""
    if not proposal.description and not branch.pull_request:
        view = branch.checkout.view
        head = await view.head()
        changes = await changes_between(view, await branch.fork_point_of(head), head)
        summary = await diffstat(context.workspace.checkpoints, changes)
    return await open_or_update(
        context, branch.checkout, branch=name, base=branch.base, proposal=proposal, diffstat=summary
    )
