"""What the file contract keeps out of a push.

A turn's own check does not see everything: a turn can be cut short, a background process can
write after it, and a revert leaves the agent's commits as they were.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gateway.host.workspace.branches import DefaultBranch
from gateway.host.workspace.changes import Change
from gateway.host.workspace.diffstat import list_paths
from gateway.host.workspace.git import Repo
from gateway.host.workspace.workspace import Workspace
from gateway.host.workspace.worktrees import Worktree
from gateway.text import short_commit


@dataclass(frozen=True)
class Holdback:
    paths: tuple[str, ...] = ()  # they stay in the worktree, uncommitted
    squash_onto: str = ""  # the commits after this one give way to a single commit
    remarks: str = ""  # tells people of both


async def hold_back(
    workspace: Workspace, worktree: Worktree, default: DefaultBranch, changes: Sequence[Change]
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

    repo = worktree.repo
    pushed = await repo.commit_of(f"refs/remotes/{default.remote}/{worktree.branch}")
    published = [*default.refs, pushed] if pushed else default.refs
    unpushed_commits = await repo.git("rev-list", "HEAD", "--not", *published, "--")
    touched = await _paths_touched_by(repo, unpushed_commits)
    if not any(path in held or contract.objection(path) for path in touched):
        return Holdback(paths, remarks=remarks)

    # Building on what was pushed keeps the next push a fast-forward.
    bases = [pushed] if pushed else default.refs
    onto = await repo.git("merge-base", "HEAD", *bases)
    newest = short_commit(unpushed_commits.decode().split()[0])
    remarks += (
        f" The unpushed commits up to `{newest}` touch files outside the contract, "
        "so one commit replaces them."
    )
    return Holdback(paths, squash_onto=onto.decode().strip(), remarks=remarks.strip())


async def _paths_touched_by(repo: Repo, commits: bytes) -> list[str]:
    """`commits` has one id on each line."""
    options = ("--stdin", "-r", "-c", "--root", "--no-commit-id", "--name-only", "-z")
    listing = await repo.git("diff-tree", *options, stdin=commits)
    return [path for path in os.fsdecode(listing).split("\0") if path]
