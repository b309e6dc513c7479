"""`!diff`: shows the changes that are waiting in a conversation's directory, or one turn's."""

from __future__ import annotations

import asyncio
import io
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from backends.text import paragraphs
from gateway.disk import problem_with_room
from gateway.host.agent.attachments import OutgoingFiles
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.pending import unmerged_changes
from gateway.host.workspace.changes.attribution import Attributed
from gateway.host.workspace.changes.change import Change
from gateway.host.workspace.changes.diffstat import diffstat, unclear_remark, why_no_record
from gateway.host.workspace.changes.undo_log import TurnChanges
from gateway.host.workspace.workspace import Workspace
from gateway.model.chat import MAX_FILE_BYTES, MAX_FILE_MIB
from gateway.model.runner import Outcome
from gateway.spool import SpoolError
from gateway.text import fenced

_MAX_BYTES_IN_MESSAGE = 1_800  # a longer patch is sent as a file


async def diff(context: JobContext) -> Outcome:
    workspace = context.workspace
    store = context.layout.checkpoint_store(workspace.conversation)
    async with context.progress.stop.scope():
        if turn_id := context.spec.about_turn:
            turn = workspace.undo_log.get(turn_id)
            if not turn:
                return Outcome(text=why_no_record(workspace.undo_log, turn_id))
            found = await _changes_of(workspace, turn)
        else:
            found = Attributed(await unmerged_changes(context))
        changes = found.own
        if not changes:
            return Outcome(text=unclear_remark(found.unclear) or "There are no changes.")
        summary = await diffstat(workspace.checkpoints, changes)
        summary = paragraphs(summary, unclear_remark(found.unclear))
        likely_size = await asyncio.to_thread(_total_size, workspace.root, changes)
        if problem := problem_with_room(store, likely_size):
            return _without_patch(summary, problem)

        with await workspace.checkpoints.open_patch(changes) as patch:
            return await _with_patch(context, summary, patch)


async def _changes_of(workspace: Workspace, turn: TurnChanges) -> Attributed:
    if turn.changes is None:  # it was cut short, or is running again
        return await workspace.changes_since(turn)
    return Attributed(turn.changes, turn.unclear)


def _total_size(root: Path, changes: Sequence[Change]) -> int:
    total = 0
    for change in changes:
        if change.saved:
            with suppress(OSError):  # it was deleted
                total += (root / change.path).lstat().st_size
    return total


async def _with_patch(context: JobContext, summary: str, patch: BinaryIO) -> Outcome:
    size = os.fstat(patch.fileno()).st_size
    if size <= _MAX_BYTES_IN_MESSAGE:
        code_block = fenced(patch.read(size).decode(errors="replace"), "diff") if size else ""
        return Outcome(text=f"{summary}\n\n{code_block}".strip(), is_verbatim=True)
    if size > MAX_FILE_BYTES:
        too_large = f"The patch is larger than {MAX_FILE_MIB} MB. `!pr` can publish it for review."
        return Outcome(text=f"{summary}\n\n{too_large}")

    assert isinstance(patch, io.BufferedIOBase)
    outgoing = OutgoingFiles(context.layout.spool, context.spec.run_id, context.masker)
    try:
        file = await outgoing.add("changes.diff", patch, "text/x-diff")
    except (HostError, SpoolError) as error:
        return _without_patch(summary, str(error))
    return Outcome(text=summary, files=(file,))


def _without_patch(summary: str, reason: str) -> Outcome:
    return Outcome(text=f"{summary}\n\nThe patch is left out: {reason}.")
