"""What the file contract keeps out of a push.

A turn's own check does not see everything: a turn can be cut short, a background process can
write after it, and a revert leaves the agent's commits as they were.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gateway.host.jobs.context import JobContext
from gateway.host.workspace.checkpoints import Change
from gateway.host.workspace.diffstat import names
from gateway.host.workspace.worktrees import DefaultBranch, Worktree


@dataclass(frozen=True)
class Holdback:
    paths: tuple[str, ...] = ()  # they stay in the worktree, uncommitted
    squash_onto: str = ""  # the commits after this one give way to a single commit
    remarks: str = ""


async def hold_back(
    run: JobContext, worktree: Worktree, default: DefaultBranch, changes: Sequence[Change]
) -> Holdback:
    if not run.contract.has_globs:
        return Holdback()
    operators = replace(run.contract, scope=())  # earlier turns may have had another scope
    paths = {change.path for change in changes if operators.objection(change.path)}
    paths.update(await run.unchecked_breaches())
    held = Holdback(tuple(sorted(paths)))
    if paths:
        held = replace(held, remarks=f"Left out under the file contract: {names(held.paths)}.")

    repo, pushed = worktree.repo, f"refs/remotes/{default.remote}/{worktree.branch}"
    known = [*default.refs, *(await repo.query("rev-parse", "--quiet", "--verify", pushed)).split()]
    commits = await repo.git("rev-list", "HEAD", "--not", *known, "--")
    options = ("--stdin", "-r", "-c", "--root", "--no-commit-id", "--name-only", "-z")
    touched = os.fsdecode(await repo.git("diff-tree", *options, stdin=commits)).split("\0")
    if not any(path in paths or run.contract.objection(path) for path in filter(None, touched)):
        return held
    # Building on what was pushed keeps the next push a fast-forward.
    bases = known[len(default.refs) :] or known
    onto = (await repo.git("merge-base", "HEAD", *bases)).decode().strip()
    remark = (
        f"The unpushed commits up to `{commits[:10].decode()}` touch files outside the contract, "
        "so one commit replaces them."
    )
    return replace(held, squash_onto=onto, remarks=f"{held.remarks} {remark}".strip())
