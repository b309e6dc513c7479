"""The changes that `!diff` and `!review` look at."""

from __future__ import annotations

from gateway.forge.interface import PullState
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.publishing import pull_request
from gateway.host.workspace.changes.change import Change
from gateway.host.workspace.git.branches import contains
from gateway.host.workspace.push_record import read_push_record


async def unmerged_changes(context: JobContext) -> list[Change]:
    """The pending changes, less those of a pull request that was merged, even by a squash."""
    return await context.workspace.pending_changes(await _merged_commit(context))


async def _merged_commit(context: JobContext) -> str:
    """The checkout's newest commit that a merged pull request had. Empty if there is none."""
    checkout = context.workspace.own_checkout
    if not checkout or not context.spec.publishing.has_ended:
        return ""
    branch = context.spec.publishing.branch or checkout.branch
    ended = await pull_request.current(context, checkout, branch)
    if not ended or ended.state is not PullState.MERGED:
        return ""
    view = checkout.view
    head = await view.head()
    record = read_push_record(checkout.host_files)
    # We lack the pull request's last commit if a reviewer made it.
    for commit in (ended.head, record.shared if record.branch == ended.branch else ""):
        if commit and await contains(view, head, commit):
            return commit
    return ""
