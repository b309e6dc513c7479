"""`!pr`: once a person approves, commits and pushes the work, and opens a pull request.

The way of one `!pr`:

1. `branch` asks the remote and the forge how things stand.
2. `carry` copies the changes into a worktree, if they were made in the shared checkout.
3. `pushing` takes these steps, and takes them again if someone else pushes meanwhile:
   - `taking_in` brings in what others pushed, and hands conflicts to the agent;
   - `planning` runs the check, works out what would be pushed, and gets a `proposal` for it;
   - `approval` shows that on a card;
   - `committing` and `signing` make the commit, which is then pushed.
4. `report` opens or updates the `pull_request`, and writes the reply.

A fix (`mend`) takes the same way after the agent's work. `cover` says whether it needs the card.
"""

from __future__ import annotations

from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.publishing.branch import NO_REMOTE, ForgeBranch
from gateway.host.jobs.publishing.carry import carried_in
from gateway.host.jobs.publishing.planning.plan import NothingNew
from gateway.host.jobs.publishing.pushing import Declined, push_work
from gateway.host.jobs.publishing.report import NO_CHANGES, report_nothing_new, report_push
from gateway.host.workspace.contracts.contract import can_write
from gateway.host.workspace.git.branches import main_remote
from gateway.model.runner import Outcome


async def publish(context: JobContext) -> Outcome:
    context.workspace.require_repo()
    if not can_write(context.spec):
        access = context.spec.access
        raise HostError(f"Access here is {access}, and `!pr` needs `ask`, `auto` or `full`.")
    checkout = context.workspace.own_checkout
    if not checkout:
        return await _without_checkout(context)

    async with context.progress.stop.scope():
        context.progress.step("Looking at the remote")
        branch = await ForgeBranch.open(context, checkout)
    if branch.pushed_by_this_turn:  # in a run that was killed
        return await report_push(branch, None)

    async with carried_in(branch):
        result = await push_work(branch)
        if isinstance(result, Declined):
            return Outcome(text=result.text)
        if isinstance(result, NothingNew):
            return await report_nothing_new(branch, result)
        return await report_push(branch, result)


async def _without_checkout(context: JobContext) -> Outcome:
    """A conversation in the shared checkout gets a worktree only if it has something to push."""
    workspace = context.workspace
    if not workspace.undo_log.latest():
        return Outcome(text=NO_CHANGES)
    if not await main_remote(workspace.require_repo()):
        raise HostError(NO_REMOTE)
    raise HostError("`!pr` needs a worktree, and none could be made for this conversation.")
