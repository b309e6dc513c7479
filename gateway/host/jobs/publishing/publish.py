"""`!pr`: once a person approves, commits and pushes the work and opens a draft pull request."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace

from backends.types import ToolKind, ToolState, ToolStatus
from gateway.host.agent.prompt_text import plain_name
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.publishing.committing import commit_all, open_pull_request, run_pre_push_hook
from gateway.host.jobs.publishing.holdback import Bases, Holdback, check_exported, hold_back
from gateway.host.permissions.gate import decided, withdrawn
from gateway.host.workspace.branches import DefaultBranch
from gateway.host.workspace.changes import Change
from gateway.host.workspace.contract import can_write
from gateway.host.workspace.diffstat import changed_paths, diffstat
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.model.runner import Outcome, ToolRecord
from gateway.text import printable_path, short_commit

_MAX_TITLE_CHARS = 72


@dataclass(frozen=True, kw_only=True)
class _Plan:
    """What would be published, and where."""

    checkout: OwnCheckout
    default: DefaultBranch
    title: str
    pending: list[Change]  # every change in the checkout
    holdback: Holdback
    changes: list[Change]  # those that are not held back
    diffstat: str

    @property
    def description(self) -> str:
        return f"{self.holdback.remarks}\n\n{self.diffstat}".strip()

    def as_tool_call(self) -> ToolState:
        """People approve it on the same kind of card as an agent's tool call."""
        headline = (
            f'Commit "{self.title}", push {self.checkout.branch} to {self.default.remote} '
            "and open a draft pull request."
        )
        details = self.description.replace("```", "").strip("\n")  # the card has its own fence
        return ToolState(
            id="publish", name="Publish", kind=ToolKind.OTHER, detail=f"{headline}\n{details}"
        )

    def fingerprint(self) -> str:
        """A card may outlive a restart, but only if the very same thing would be published.

        The hub stores this, so it changes if `Change` or `Holdback` or one of their fields is
        renamed. A card that waits across such an upgrade is then asked anew.
        """
        facts = (self.checkout.branch, self.default.remote, self.title, self.changes, self.holdback)
        return hashlib.sha256(repr(facts).encode()).hexdigest()


async def publish(context: JobContext) -> Outcome:
    workspace = context.workspace
    checkout = _checkout_to_publish(context)
    default = await checkout.default_branch()
    await _check_branch(checkout, default)

    pending = await workspace.pending_changes()
    holdback = await hold_back(workspace, checkout, pending)
    changes = [change for change in pending if change.path not in holdback.paths]
    if not changes:
        return Outcome(text=f"There are no changes to publish. {holdback.remarks}".strip())
    plan = _Plan(
        checkout=checkout,
        default=default,
        title=_title(context),
        pending=pending,
        holdback=holdback,
        changes=changes,
        diffstat=await diffstat(workspace.checkpoints, changes),
    )
    return await _ask_and_publish(context, plan)


def _checkout_to_publish(context: JobContext) -> OwnCheckout:
    context.workspace.require_repo()
    checkout = context.workspace.own_checkout
    if not checkout:
        raise HostError("`!pr` needs a worktree, and this conversation has none. Use `!task`.")
    if not can_write(context.spec):
        access = context.spec.access
        raise HostError(f"Access here is {access}, and `!pr` needs `ask`, `auto` or `full`.")
    return checkout


async def _check_branch(checkout: OwnCheckout, default: DefaultBranch) -> None:
    if not default.remote:
        raise HostError(
            f"There is no remote to push `{checkout.branch}` to. "
            f"Run `git remote add origin URL` in `{checkout.main.root}`."
        )
    if checkout.branch == default.name:
        raise HostError(f"`{default.name}` is the default branch, which is never pushed.")
    checked_out = await checkout.repo.query("symbolic-ref", "--quiet", "HEAD")
    if checked_out != f"refs/heads/{checkout.branch}":
        raise HostError(
            "The checkout has left its branch. Ask the agent to bring the work back to "
            f"`{checkout.branch}`, and send `!pr` again."
        )


def _title(context: JobContext) -> str:
    """The first line of the text after `!pr`, or else of the earliest request that we have."""
    candidates = [context.spec.text, *(turn.request for turn in context.spec.history)]
    texts = [text.strip() for text in candidates if text.strip()]
    text = texts[0] if texts else "Changes made from chat"
    first_line = context.masker.mask(text).splitlines()[0]
    title = printable_path(first_line.replace("`", "'"))
    if len(title) > _MAX_TITLE_CHARS:
        return f"{title[: _MAX_TITLE_CHARS - 1]}…"
    return title


async def _ask_and_publish(context: JobContext, plan: _Plan) -> Outcome:
    """However this ends, the run's record says who decided and whether it was done."""
    progress = context.progress
    tool_call = plan.as_tool_call()
    progress.record(ToolRecord(tool_call, "waiting"))
    record = withdrawn(tool_call)  # unless a decision comes
    status = ToolStatus.FAILED
    try:
        async with progress.stop.scope():
            directory = str(context.workspace.directory)
            decision = await progress.ask(tool_call, directory, plan.fingerprint())
            record = decided(tool_call, decision)
            if not decision.allowed:
                return Outcome(text="Nothing was published: the request was denied.")
            progress.record(record)
            outcome = await _carry_out(context, plan)
            status = ToolStatus.DONE
            return outcome
    finally:
        progress.record(replace(record, call=replace(tool_call, status=status)))


async def _carry_out(context: JobContext, plan: _Plan) -> Outcome:
    if await context.workspace.pending_changes() != plan.pending:
        raise HostError("The files changed while the request waited. Send `!pr` again.")
    await context.progress.flush()
    context.progress.step("Committing and pushing")

    checkout = plan.checkout
    remote = plan.default.remote
    credit = f"Requested-by: {plain_name(context.spec.author)}"
    message = f"{plan.title}\n\n{credit}\n"
    commit = await commit_all(checkout.repo, message, plan.changes, plan.holdback)
    await run_pre_push_hook(checkout, remote, commit)
    exported = await checkout.export(commit)
    if exported is not checkout.repo:  # all that we know so far, the agent's repository told us
        contract = context.workspace.contract
        await check_exported(
            exported, commit, await Bases.of(checkout), contract, plan.changes, plan.holdback
        )
    await checkout.push(remote, commit)
    body = context.masker.mask(f"{credit}\n\n{plan.diffstat}")
    pull_request = await open_pull_request(checkout, plan.default.name, plan.title, body)

    pushed = f"Pushed `{checkout.branch}` to `{remote}` at `{short_commit(commit)}`."
    return Outcome(
        text=f"{pushed} {pull_request}\n\n{plan.description}",
        changed=changed_paths(plan.changes),
        commit=commit,
    )
