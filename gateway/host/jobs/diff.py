"""`!diff`: shows the changes that are waiting in a conversation's directory."""

from __future__ import annotations

import asyncio

from gateway.host.jobs.context import JobContext
from gateway.host.workspace.diffstat import diffstat
from gateway.model.chat import MAX_FILE_BYTES, MAX_FILE_MIB
from gateway.model.runner import File, Outcome
from gateway.text import fenced

_MAX_BYTES_IN_MESSAGE = 1_800  # a longer patch is sent as a file


async def diff(context: JobContext) -> Outcome:
    workspace = context.workspace
    async with context.progress.stop.scope():
        changes = await workspace.pending_changes()
        if not changes:
            return Outcome(text="There are no changes.")
        summary = await diffstat(workspace.checkpoints, changes)
        patch = await workspace.checkpoints.diff(changes, "--patch")

    if len(patch) <= _MAX_BYTES_IN_MESSAGE:
        code_block = fenced(patch.decode(errors="replace"), "diff") if patch else ""
        return Outcome(text=f"{code_block}\n\n{summary}".strip())
    if len(patch) <= MAX_FILE_BYTES:
        masked = await asyncio.to_thread(context.masker.mask_bytes, patch)
        return Outcome(text=summary, files=(File("changes.diff", masked, "text/x-diff"),))
    too_large = f"The patch is larger than {MAX_FILE_MIB} MB. See it in `{workspace.directory}`."
    return Outcome(text=f"{summary}\n\n{too_large}")
