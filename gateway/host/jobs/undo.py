"""`!undo`: reverts the last turn that changed files."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from backends.text import paragraphs
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.workspace.changes import Change
from gateway.host.workspace.checkpoints import Checkpoints
from gateway.host.workspace.diffstat import changed_paths, diffstat, list_paths
from gateway.host.workspace.undo_log import TurnChanges
from gateway.host.workspace.workspace import Workspace
from gateway.model.runner import Outcome


async def undo(context: JobContext) -> Outcome:
    """This cannot be stopped, since half an undo would be worse than none or all of it."""
    workspace = context.workspace
    undo_id = context.spec.turn_id
    if workspace.undo_log.has_undone(undo_id):  # this very request, repeated after a restart
        patches = context.layout.patches
        return Outcome(text=f"The last turn is undone. Its patch is in `{patches}`.")

    turn = await _last_turn(workspace, undo_id)
    if not turn or not turn.changes:
        return Outcome(text="There is nothing to undo: no recent turn here changed a file.")
    if turn.shown_to == undo_id:
        return Outcome(
            text="Nothing is undone yet. The last turn was cut short, so its changes cannot be "
            "told from later edits. Send `!undo` again to revert all of this; a patch is saved."
            f"\n\n{await diffstat(workspace.checkpoints, turn.changes)}"
        )

    saved = [change for change in turn.changes if change.saved]
    unsaved = [change.path for change in turn.changes if not change.saved]
    if edited := await _later_edits(workspace.checkpoints, saved):
        raise HostError(
            f"Nothing was undone, because it would destroy later edits to {list_paths(edited)}. "
            "Ask the agent to revert its part, or do it by hand."
        )
    patch = await workspace.revert(saved, patch_name=f"undo-{turn.turn_id}")
    workspace.undo_log.mark_undone(turn.turn_id, by_turn=undo_id)

    parts = [f"Undid the last turn that changed files. What was reverted is saved in `{patch}`."]
    if await workspace.checkpoints.head() != turn.start.head:
        parts.append("Commits made since then stay; the revert is not committed.")
    if unsaved:
        parts.append(f"There is no copy to put back of {list_paths(unsaved)}.")
    parts.append(await diffstat(workspace.checkpoints, [change.inverse() for change in saved]))
    return Outcome(text=paragraphs(*parts), changed=changed_paths(saved))


async def _last_turn(workspace: Workspace, undo_id: str) -> TurnChanges | None:
    """The latest turn in the undo log, with its changes.

    A turn that was cut short never recorded them. It is given all that has changed since it
    began, marked as shown to this `!undo`. If nothing has changed, it is dropped.
    """
    while True:
        turn = workspace.undo_log.latest()
        if turn is None or turn.changes is not None:
            return turn
        if changes := await workspace.changes_since(turn):
            workspace.undo_log.put(replace(turn, changes=changes, shown_to=undo_id))
        else:
            workspace.undo_log.drop(turn.turn_id)


async def _later_edits(checkpoints: Checkpoints, changes: Sequence[Change]) -> list[str]:
    """The files with later work in them that reverting these changes would destroy."""
    now = await checkpoints.read([change.path for change in changes])
    edited = [
        change.path for change in changes if now[change.path] not in (change.before, change.after)
    ]
    return edited + await asyncio.to_thread(checkpoints.in_the_way, changes)
