"""Carries a conversation's changes from the shared checkout into a worktree, to be published.

The changes come from the conversation's undo log, so they are its own whether it committed them or
not. The shared checkout is not written to.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import structlog

from backends.process.tasks import uninterrupted
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.memo import Memo
from gateway.host.jobs.publishing.branch import ForgeBranch
from gateway.host.jobs.publishing.staging import stage_paths, write
from gateway.host.subprocesses import failure
from gateway.host.workspace.changes.change import Change
from gateway.host.workspace.changes.checkpoints import Checkpoints
from gateway.host.workspace.changes.diffstat import list_paths
from gateway.host.workspace.git.branches import DefaultBranch
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.own_checkout import OwnCheckout

log = structlog.get_logger()

_CARRIED = (
    "These are this conversation's own changes, copied from the shared checkout, which keeps its "
    "copy. Once they are pushed, the conversation works in a checkout of its own."
)

# A run after a kill must find the worktree as it was left, since its commit may have been pushed.
_IS_CARRIED = Memo("carried", bool)


@asynccontextmanager
async def carried_in(branch: ForgeBranch) -> AsyncIterator[None]:
    """Within the block, the worktree has the conversation's changes from the shared checkout.

    Afterwards it is reset, unless a push is still in doubt. A conversation that already works in a
    checkout of its own needs nothing carried.
    """
    context = branch.context
    checkout = branch.checkout
    workspace = context.workspace
    if not workspace.is_only_for_publishing:
        yield
        return

    default = await checkout.default_branch()
    changes = await workspace.conversation_changes()
    try:
        if not _IS_CARRIED.get(context, context.spec.turn_id):
            context.progress.step("Copying this conversation's changes")
            await _start_afresh(checkout, default)
            await _carry(checkout.repo, workspace.checkpoints, changes, default)
            _IS_CARRIED.put(context, context.spec.turn_id, True)
        if changes:
            branch.remarks.append(_CARRIED)
        if unsaved := [change.path for change in changes if not change.saved]:
            branch.remarks.append(f"Left out, because there is no copy: {list_paths(unsaved)}.")
        yield
    finally:
        if not branch.record.attempt:  # else the push may have arrived, and its commit must stay
            await uninterrupted(_tidy(context, checkout, default))


async def _tidy(context: JobContext, checkout: OwnCheckout, default: DefaultBranch) -> None:
    _IS_CARRIED.drop(context)
    try:
        await _start_afresh(checkout, default)
    except HostError as error:  # the job's own result matters more, and the next one tries again
        log.warning("a worktree was not tidied", path=str(checkout.repo.root), error=str(error))


async def _start_afresh(checkout: OwnCheckout, default: DefaultBranch) -> None:
    """Drop all that was not pushed: reset the worktree to its pushed branch, or else to the base.

    That is the remote's base, since the local one may have other people's unpushed work.
    """
    repo = checkout.repo
    base = default.refs[-1]
    is_unpushed = await repo.git("rev-list", "-1", "HEAD", "--not", "--remotes", "--")
    is_in_base = not await repo.git("rev-list", "-1", "HEAD", "--not", *default.refs, "--")
    start = base if is_unpushed or is_in_base else "HEAD"
    (repo.git_dir / "index.lock").unlink(missing_ok=True)  # of a git that was killed
    await write(repo, "reset", "--quiet", "--hard", start, "--")
    await write(repo, "clean", "--quiet", "--force", "-d")


async def _carry(
    repo: Repo, checkpoints: Checkpoints, changes: Sequence[Change], default: DefaultBranch
) -> None:
    if conflicts := await _apply(repo, checkpoints, [change for change in changes if change.saved]):
        raise HostError(
            f"Nothing was published: this conversation's changes to {list_paths(conflicts)} "
            f"conflict with `{default.name}` on the remote. That has moved on, or they build on "
            "work that is not there yet. Send `!task` here, and ask for the change again: the "
            "agent then makes it on a branch of its own."
        )
    await write(repo, "reset", "--quiet")


async def _apply(repo: Repo, checkpoints: Checkpoints, changes: Sequence[Change]) -> list[str]:
    """Make the changes in the files and the index. Return the files that conflict."""
    if not changes:
        return []
    forwards = [change.inverse() for change in changes]
    present = await checkpoints.read([change.path for change in changes])
    if all(present[change.path] in (change.before, change.after) for change in changes):
        await _stage(repo, checkpoints, forwards)
        return []

    ours = await write(repo, "write-tree")
    ancestor = await _stage(repo, checkpoints, changes)
    theirs = await _stage(repo, checkpoints, forwards)
    await write(repo, "read-tree", "--reset", "-u", ours)
    merge = await repo.run(
        "merge-recursive", ancestor, "--", ours, theirs, writable=repo.history_paths
    )
    problem = failure(merge)
    if not problem:
        return []
    unmerged = await write(repo, "diff-files", "--name-only", "--diff-filter=U", "-z")
    if not unmerged:
        raise HostError(f"The changes could not be merged:\n{repo.commands.quote(problem)}")
    return sorted(set(filter(None, unmerged.split("\0"))))


async def _stage(repo: Repo, checkpoints: Checkpoints, changes: Sequence[Change]) -> str:
    """Give the files and the index the state before these changes, and return it as a tree."""
    await checkpoints.restore(changes)
    await stage_paths(repo, [change.path for change in changes])
    return await write(repo, "write-tree")
