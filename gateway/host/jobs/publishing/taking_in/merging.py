"""Merges a commit into the checkout. Work that is not committed takes part, and stays so.

The files are merged first, and the branch moves only when no conflict is left. So there is never a
merge under way for git, the agent needs only to edit files, and the files always hold all the work.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gateway.host.errors import HostError
from gateway.host.jobs.publishing.branch import ForgeBranch
from gateway.host.jobs.publishing.history import changes_between
from gateway.host.jobs.publishing.staging import commit_index, stage_entries, stage_paths, write
from gateway.host.jobs.publishing.taking_in.conflicts import (
    OURS,
    THEIRS,
    ask_to_resolve,
    marked_files,
)
from gateway.host.subprocesses import failure
from gateway.host.workspace.changes.change import Entry
from gateway.host.workspace.changes.diffstat import list_paths
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.push_record import Merge
from gateway.interrupt import Interrupted

_SUBMODULE = "160000 "  # how the entry of one begins


@dataclass(frozen=True, kw_only=True)
class Incoming:
    """The changes from `bases` to `commit`, and the commit that is to record them."""

    what: str  # completes "This conversation's work conflicts with ..."
    commit: str
    bases: Sequence[str]
    parents: tuple[str, ...]  # these and the rest are as in `Merge`
    message: str = ""
    author: tuple[str, ...] = ()


async def merge(branch: ForgeBranch, incoming: Incoming) -> None:
    """If the agent cannot resolve a conflict, or is stopped, the checkout is left as it was."""
    if not incoming.bases:
        raise HostError(
            f"Nothing was pushed: this conversation's work shares no history with {incoming.what}."
        )
    repo = branch.checkout.repo
    head = await repo.head()
    await _stage_files(branch)
    before = await commit_index(repo, [head], "Work that was not committed")
    try:
        conflicts = await _merge_files(repo, before, incoming)
        begun = Merge(
            what=incoming.what,
            head=head,
            tree=await write(repo, "write-tree"),
            conflicts=conflicts,
            committed=await _without_uncommitted_work(repo, head, before, incoming),
            parents=incoming.parents,
            message=incoming.message,
            author=incoming.author,
        )
        branch.store(replace(branch.record, merge=begun))
        if conflicts:
            await _resolve(branch, begun, before)
    except (HostError, Interrupted):
        await write(repo, "read-tree", "--reset", "-u", before)
        await write(repo, "reset", "--quiet", head, "--")
        branch.store(replace(branch.record, merge=None))
        raise
    await _conclude(branch, begun)


async def finish_interrupted_merge(branch: ForgeBranch) -> None:
    """Complete a merge that a kill cut short.

    Other turns may have worked on the files since then, so a failure puts nothing back.
    """
    begun = branch.record.merge
    if not begun:
        return
    has_moved = await branch.checkout.repo.head() != begun.head
    if left := await ask_to_resolve(branch, begun.conflicts, begun.what, only_marked=True):
        raise HostError(
            f"Nothing was pushed: a merge with {begun.what} was cut short, and has left conflict "
            f"markers in {list_paths(left)}. Tell the agent what to keep, and send `!pr` again."
        )
    if has_moved:
        branch.store(replace(branch.record, merge=None))
    else:
        await _conclude(branch, begun)


async def _stage_files(branch: ForgeBranch) -> None:
    repo = branch.checkout.repo
    await write(repo, "add", "--all")
    if stale := branch.record.stale_submodules:
        await write(repo, "reset", "--quiet", "--", *stale)


async def _merge_files(repo: Repo, before: str, incoming: Incoming) -> tuple[str, ...]:
    """Leave the result in the files and the index, and return the paths that have conflicts."""
    env = {
        f"GITHEAD_{before}": OURS,
        f"GITHEAD_{incoming.commit}": THEIRS,
        "GIT_LFS_SKIP_SMUDGE": "1",
    }
    arguments = ("merge-recursive", *incoming.bases, "--", before, incoming.commit)
    completed = await repo.run(*arguments, writable=repo.history_paths, env=env)
    problem = failure(completed)
    if not problem:
        return ()

    stages: dict[str, set[str]] = {}
    for line in filter(None, (await write(repo, "ls-files", "--unmerged", "-z")).split("\0")):
        description, path = line.split("\t", 1)
        stages.setdefault(path, set()).add(description.split()[-1])
    if not stages:
        raise HostError(
            f"Nothing was pushed: git could not merge {incoming.what}.\n"
            f"{repo.commands.quote(problem)}"
        )
    on_both_sides = [path for path, numbers in stages.items() if {"2", "3"} <= numbers]
    if not_text := sorted(set(on_both_sides) - set(await marked_files(repo, on_both_sides))):
        raise HostError(
            f"Nothing was pushed: this conversation's work conflicts with {incoming.what} in "
            f"{list_paths(not_text)}, which cannot be merged as text. Both versions are as they "
            "were. Have one side take back its change, and send `!pr` again."
        )
    await stage_paths(repo, list(stages))
    return tuple(stages)


async def _without_uncommitted_work(
    repo: Repo, head: str, before: str, incoming: Incoming
) -> dict[str, Entry]:
    """What the merge commit should hold for each file that has uncommitted work.

    That work must stay out of the commit. A file that the commits of both sides changed cannot be
    separated in this way, and gets no entry.
    """
    uncommitted = await changes_between(repo, head, before)
    if not uncommitted or not incoming.message:
        return {}
    base = incoming.bases[0]
    ours = {change.path for change in await changes_between(repo, base, head)}
    theirs = {
        change.path: change.after for change in await changes_between(repo, base, incoming.commit)
    }
    return {
        change.path: theirs.get(change.path, change.before)
        for change in uncommitted
        if not (change.path in ours and change.path in theirs)
    }


async def _resolve(branch: ForgeBranch, begun: Merge, before: str) -> None:
    repo = branch.checkout.repo
    left = await ask_to_resolve(branch, begun.conflicts, begun.what)
    merged_cleanly = [
        change.path
        for change in await changes_between(repo, before, begun.tree)
        if change.path not in begun.conflicts
    ]
    if not left and merged_cleanly and await _was_merge_discarded(repo, before, merged_cleanly):
        left = list(begun.conflicts)
    if left:
        raise HostError(
            f"Nothing was pushed: this conversation's work conflicts with {begun.what} in "
            f"{list_paths(left)}, and the agent did not resolve that. The files and the remote's "
            "branch are as they were. Tell the agent what to change, and send `!pr` again."
        )
    branch.remarks.append(f"The agent resolved conflicts in {list_paths(begun.conflicts)}.")


async def _was_merge_discarded(repo: Repo, before: str, merged: Sequence[str]) -> bool:
    """Whether the agent reset the checkout, which removes the markers and the other side's work."""
    await write(repo, "add", "--all")
    differing = await changes_between(repo, before, await write(repo, "write-tree"))
    return not {change.path for change in differing} & set(merged)


async def _conclude(branch: ForgeBranch, begun: Merge) -> None:
    """Make the merge's commit, if it has one, and move the branch. The files stay as they are."""
    repo = branch.checkout.repo
    commit = begun.parents[0]
    if begun.message:
        await write(repo, "read-tree", "--reset", begun.tree)
        await stage_paths(repo, begun.conflicts)
        await stage_entries(repo, begun.committed)
        commit = await commit_index(repo, begun.parents, begun.message, begun.author)
    moved = await changes_between(repo, begun.head, commit)
    submodules = [change.path for change in moved if change.after.startswith(_SUBMODULE)]
    stale = {*branch.record.stale_submodules, *submodules}
    await write(repo, "reset", "--quiet", commit, "--")
    branch.store(replace(branch.record, merge=None, stale_submodules=tuple(sorted(stale))))
