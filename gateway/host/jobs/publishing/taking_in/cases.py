"""Brings the checkout up to date with the remote, so that a push loses no commit of anyone's."""

from __future__ import annotations

import os

from gateway.forge.interface import PullRequest, PullState
from gateway.host.errors import HostError
from gateway.host.jobs.publishing.branch import ForgeBranch
from gateway.host.jobs.publishing.history import (
    commits_of,
    independent,
    merge_bases,
    paths_changed_by,
)
from gateway.host.jobs.publishing.ownership import (
    lost_commits,
    remember_copy,
    remember_rebased_commits,
)
from gateway.host.jobs.publishing.taking_in.merging import Incoming, finish_interrupted_merge, merge
from gateway.host.workspace.git.branches import contains, current_branch
from gateway.text import short_commit

_OTHERS = "what others pushed"
# Git keeps one of these while the agent's own command waits to be continued.
_UNDER_WAY = ("rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")


async def take_in(branch: ForgeBranch) -> None:
    """Afterwards HEAD has the remote's branch, or lacks only what a forced push may replace."""
    _insist_on_usable_checkout(branch)
    await finish_interrupted_merge(branch)
    if branch.ended and branch.ended.state is PullState.MERGED:
        await _move_on_from(branch, branch.ended)
    if not branch.tip:
        return

    view = branch.checkout.view
    head = await view.head()
    shared = await branch.shared()
    if shared and not await contains(view, branch.tip, shared):
        await _follow_rewritten_remote(branch, head, shared)
    elif shared and not await contains(view, head, shared):
        await _restore_dropped_commits(branch, head)
    elif not await contains(view, head, branch.tip):
        await _merge_remote_branch(branch, head)
    await branch.note_taken_in()


async def merge_base_branch(branch: ForgeBranch) -> None:
    view = branch.checkout.view
    base_tip = await branch.base_tip()
    if await contains(view, await view.head(), base_tip):
        return
    base = branch.default.name
    await _merge_commit(branch, base_tip, f"`{base}`", f"Merge branch '{base}' into {branch.name}")
    branch.remarks.append(f"Merged `{base}` into the branch.")


def _insist_on_usable_checkout(branch: ForgeBranch) -> None:
    checkout = branch.checkout
    repo = checkout.repo
    if any(os.path.lexists(repo.git_dir / name) for name in _UNDER_WAY):
        raise HostError(
            "Nothing was pushed: the checkout is in the middle of a merge or a rebase. "
            "Ask the agent to finish or abort that, and send `!pr` again."
        )
    shares_branches = repo.common_dir == checkout.main.common_dir
    if shares_branches and branch.default.name and current_branch(repo) == branch.default.name:
        raise HostError(
            f"The checkout has left its branch for `{branch.default.name}`, where nothing is "
            f"committed. Ask the agent to bring the work back to `{checkout.branch}`, and send "
            "`!pr` again."
        )


async def _move_on_from(branch: ForgeBranch, merged: PullRequest) -> None:
    """After our pull request was merged, put the newer work on top of the base.

    The base has the merged work, but perhaps under other commit ids.
    """
    if merged.branch in branch.record.ended_branches:
        return
    view = branch.checkout.view
    landed = await branch.shared()
    if not landed or await contains(view, landed, merged.head):  # we may have pushed too late
        landed = await view.commit_of(f"{merged.head}^{{commit}}")
    base_tip = await branch.base_tip()
    bases = await merge_bases(view, await view.head(), base_tip, landed)
    await _replay(branch, base_tip, bases, what=f"`{branch.default.name}`")
    branch.leave(merged.branch)


async def _follow_rewritten_remote(branch: ForgeBranch, head: str, shared: str) -> None:
    """Someone has rebased, amended or dropped commits on the remote. Put our newer work on top."""
    await remember_rebased_commits(branch, shared)
    bases = await merge_bases(branch.checkout.view, head, branch.tip, shared)
    if bases != [branch.tip]:
        bases = await _bases_after_rewrite(branch, head, bases)
    await _replay(branch, branch.tip, bases, what=_OTHERS)
    branch.remarks.append("Someone rewrote the branch, so the newer work is put on top of theirs.")


async def _replay(branch: ForgeBranch, onto: str, bases: list[str], *, what: str) -> None:
    """Move to `onto`, and keep what was done since `bases` as uncommitted work."""
    if bases == [onto]:
        return
    view = branch.checkout.view
    base = branch.default.name
    message = f"Merge branch '{base}'"
    # What has come from the base branch must not turn into changes of ours, so it is a parent.
    fork_point = await branch.fork_point_of(await view.head())
    parents = await independent(view, onto, fork_point)
    earlier_fork_points = [await branch.fork_point_of(commit) for commit in bases]
    if all([await contains(view, onto, earlier) for earlier in earlier_fork_points]):
        incoming = Incoming(
            what=what,
            commit=onto,
            bases=bases,
            parents=parents,
            message=message if len(parents) > 1 else "",
        )
        await merge(branch, incoming)
        return

    # `onto` has dropped commits of the base branch. A merge with its files would revert them.
    await merge(branch, Incoming(what=what, commit=onto, bases=bases, parents=(onto,)))
    if fork_point not in earlier_fork_points:
        await _merge_commit(branch, fork_point, f"`{base}`", message)


async def _merge_commit(branch: ForgeBranch, commit: str, what: str, message: str) -> None:
    head = await branch.checkout.view.head()
    bases = await merge_bases(branch.checkout.view, head, commit)
    await merge(
        branch,
        Incoming(what=what, commit=commit, bases=bases, parents=(head, commit), message=message),
    )


async def _merge_remote_branch(branch: ForgeBranch, head: str) -> None:
    view = branch.checkout.view
    is_fast_forward = await contains(view, branch.tip, head)
    bases = await merge_bases(view, head, branch.tip)
    if not is_fast_forward:
        bases = await _bases_after_rewrite(branch, head, bases)
    incoming = Incoming(
        what=_OTHERS,
        commit=branch.tip,
        bases=bases,
        parents=(branch.tip,) if is_fast_forward else (await view.head(), branch.tip),
        message="" if is_fast_forward else f"Merge what others pushed to {branch.name}",
    )
    await merge(branch, incoming)
    branch.remarks.append(f"Took in {_OTHERS}, up to `{short_commit(branch.tip)}`.")


async def _restore_dropped_commits(branch: ForgeBranch, head: str) -> None:
    """The agent has rebased, amended or reset. Bring back the commits of others that it dropped."""
    view = branch.checkout.view
    base_refs = branch.default.refs
    dropped = await commits_of(view, branch.tip, without=[head, *base_refs])
    lost = await lost_commits(branch, head, branch.tip)
    merges = await commits_of(view, branch.tip, "--merges", without=[head, *base_refs])
    # If all that was dropped is other people's, a merge brings it back without a forced push. And a
    # lost merge commit cannot be copied, so only another merge keeps it.
    if lost == dropped or set(lost) & set(merges):
        await _merge_remote_branch(branch, head)
        return
    for commit in lost:
        await _copy(branch, commit)
    if lost:
        listed = ", ".join(f"`{short_commit(commit)}`" for commit in lost)
        branch.remarks.append(f"Others' commits are copied onto the rewritten branch: {listed}.")


async def _bases_after_rewrite(branch: ForgeBranch, head: str, bases: list[str]) -> list[str]:
    """Add the commit that both sides last had to a merge's bases, if the agent has rewritten it.

    Git would take all that it held for new work of ours, and bring back what others have deleted.
    HEAD moves if that commit has to be merged first.
    """
    view = branch.checkout.view
    shared = await branch.shared()
    if not shared or not bases or await contains(view, head, shared):
        return bases
    # Whatever HEAD lacks of it will count as deleted by us, so that must be only our own work.
    has_as_much_of_base = await contains(view, head, await branch.fork_point_of(shared))
    lost = await lost_commits(branch, head, shared)
    if not has_as_much_of_base or await paths_changed_by(view, lost):
        if shared == branch.tip:
            return bases
        await _merge_commit(branch, shared, _OTHERS, f"Merge what others pushed to {branch.name}")
    return list(await independent(view, shared, *bases))


async def _copy(branch: ForgeBranch, commit: str) -> None:
    """Put a copy of the commit on HEAD, with its own author and message."""
    view = branch.checkout.view
    options = ("-1", "--no-show-signature", "--date=raw", "--format=%P%x00%an%x00%ae%x00%ad%x00%B")
    fields = os.fsdecode(await view.git("log", *options, commit, "--")).split("\0", 4)
    parents, name, address, date, message = fields
    incoming = Incoming(
        what=_OTHERS,
        commit=commit,
        bases=parents.split(),
        parents=(await view.head(),),
        message=message.rstrip() or "(no message)",
        author=(name, address, f"@{date}"),
    )
    await merge(branch, incoming)
    remember_copy(branch, commit, await view.head())
