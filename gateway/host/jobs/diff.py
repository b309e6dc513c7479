"""`!diff`."""

from __future__ import annotations

import asyncio

from gateway.host.jobs.context import JobContext
from gateway.host.workspace.checkpoints import Change, Checkpoint
from gateway.host.workspace.diffstat import diffstat
from gateway.host.workspace.worktrees import default_branch
from gateway.model.chat import MAX_FILE_BYTES
from gateway.model.runner import File, Outcome
from gateway.text import fenced

MAX_INLINE_DIFF = 1_800


async def pending_changes(run: JobContext) -> list[Change]:
    """A worktree's work since it left the default branch; elsewhere, what is not committed."""
    base = await run.checkpoints.head()
    if run.worktree:
        default = await default_branch(run.worktree.main)
        base = await run.worktree.repo.query("merge-base", "HEAD", *default.refs) or base
    return await run.checkpoints.since(Checkpoint(base))


async def diff(run: JobContext) -> Outcome:
    async with run.board.stop.scope():
        if not (changes := await pending_changes(run)):
            return Outcome(text="There are no changes.")
        stat = await diffstat(run.checkpoints, changes)
        patch = await run.checkpoints.diff(changes, "--patch")
    if len(patch) > MAX_FILE_BYTES:
        size = f"The patch is larger than {MAX_FILE_BYTES >> 20} MB. See it in `{run.directory}`."
        return Outcome(text=f"{stat}\n\n{size}")
    if len(patch) <= MAX_INLINE_DIFF:
        inline = fenced(patch.decode(errors="replace"), "diff") if patch else ""
        return Outcome(text=f"{inline}\n\n{stat}".strip())
    masked = await asyncio.to_thread(run.masker.mask, patch.decode(errors="surrogateescape"))
    file = File("changes.diff", masked.encode(errors="surrogateescape"), "text/x-diff")
    return Outcome(text=stat, files=(file,))
