"""What the file contract keeps out of a push.

A turn's own check does not see everything: a turn can be cut short, a background process can
write after it, and a revert leaves the agent's commits as they were.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from gateway.host.errors import HostError
from gateway.host.workspace.changes import Change, read_raw_diff
from gateway.host.workspace.contract import Contract
from gateway.host.workspace.diffstat import list_paths
from gateway.host.workspace.git import Repo
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.host.workspace.workspace import Workspace
from gateway.text import short_commit


@dataclass(frozen=True)
class Holdback:
    paths: tuple[str, ...] = ()  # they stay in the checkout, uncommitted
    squash_onto: str = ""  # the commits after this one give way to a single commit
    remarks: str = ""  # tells people of both


@dataclass(frozen=True)
class Bases:
    """What the remote or the operator has already, and so is not the agent's to answer for."""

    default: tuple[str, ...]  # as in `DefaultBranch.refs`
    pushed: str  # the conversation's branch on the remote, if it is there

    @classmethod
    async def of(cls, checkout: OwnCheckout) -> Self:
        default = await checkout.default_branch()
        return cls(default.refs, await checkout.pushed_commit(default.remote))

    async def unpushed_commits(self, repo: Repo, tip: str) -> bytes:
        """One id on each line, the newest first."""
        published = filter(None, (*self.default, self.pushed))
        # The view of a clone lacks a pushed commit that the clone's HEAD never had.
        return await repo.git("rev-list", "--ignore-missing", tip, "--not", *published, "--")


async def hold_back(
    workspace: Workspace, checkout: OwnCheckout, changes: Sequence[Change]
) -> Holdback:
    contract = workspace.contract
    if not contract.has_globs:
        return Holdback()

    # Earlier turns may have had another scope, so only the operator's globs apply to all changes.
    operators_contract = replace(contract, scope=())
    held = {breach.path for breach in operators_contract.breaches(changes)}
    held.update(await workspace.unchecked_breaches())
    paths = tuple(sorted(held))
    remarks = f"Left out under the file contract: {list_paths(paths)}." if paths else ""

    repo = checkout.view
    bases = await Bases.of(checkout)
    unpushed_commits = await bases.unpushed_commits(repo, "HEAD")
    touched = await _paths_touched_by(repo, unpushed_commits)
    if not any(path in held or contract.objection(path) for path in touched):
        return Holdback(paths, remarks=remarks)

    # Building on what was pushed keeps the next push a fast-forward.
    onto = await repo.git(
        "merge-base", "HEAD", *([bases.pushed] if bases.pushed else bases.default)
    )
    newest = short_commit(unpushed_commits.decode().split()[0])
    remarks += (
        f" The unpushed commits up to `{newest}` touch files outside the contract, "
        "so one commit replaces them."
    )
    return Holdback(paths, squash_onto=onto.decode().strip(), remarks=remarks.strip())


async def check_exported(
    repo: Repo,
    commit: str,
    bases: Bases,
    contract: Contract,
    approved: Sequence[Change],
    holdback: Holdback,
) -> None:
    """Raise `HostError` unless the commit has only what was approved, and keeps the contract."""
    fork = await repo.query("merge-base", commit, *bases.default)
    if not fork:
        raise HostError(
            "Nothing was pushed: the branch has no history in common with the default branch. "
            "Ask the agent to put its work on top of that, and send `!pr` again."
        )
    operators_contract = replace(contract, scope=())
    touched = await _paths_touched_by(repo, await bases.unpushed_commits(repo, commit))
    surprises = {
        path for path in touched if path in holdback.paths or operators_contract.objection(path)
    }
    by_path = {change.path: change for change in approved}
    for change in read_raw_diff(await repo.git("diff-tree", "-r", "-z", fork, commit)):
        expected = by_path.get(change.path)
        is_expected = expected and (expected.after == change.after or not expected.saved)
        if not is_expected and change.path not in holdback.paths:
            surprises.add(change.path)
    if surprises:
        raise HostError(
            f"Nothing was pushed: {list_paths(sorted(surprises))} in the commit differ from what "
            "was approved. A hook may have changed them. Send `!pr` again to see them as they are."
        )


async def _paths_touched_by(repo: Repo, commits: bytes) -> list[str]:
    """`commits` has one id on each line."""
    options = ("--stdin", "-r", "-c", "--root", "--no-commit-id", "--name-only", "-z")
    listing = await repo.git("diff-tree", *options, stdin=commits)
    return [path for path in os.fsdecode(listing).split("\0") if path]
