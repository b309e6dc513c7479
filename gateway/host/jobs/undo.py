"""`!undo`."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.workspace.checkpoints import Change
from gateway.host.workspace.diffstat import diffstat, names
from gateway.model.runner import Outcome
from gateway.text import printable_path


async def undo(run: JobContext) -> Outcome:
    """Not stoppable: half an undo would be worse than either whole."""
    journal, turn_id = run.journal, run.spec.turn_id
    if journal.has_undone(turn_id):  # this very request, repeated after a restart
        return Outcome(text=f"The last turn is undone. Its patch is in `{journal.patches}`.")
    while (turn := journal.latest()) and turn.changes is None:
        if changes := await run.changes_since(turn):
            journal.put(replace(turn, changes=changes, shown_to=turn_id))
        else:
            journal.drop(turn.turn_id)
    if not turn or not turn.changes:
        return Outcome(text="There is nothing to undo: no recent turn here changed a file.")
    if turn.shown_to == turn_id:
        return Outcome(
            text="Nothing is undone yet. The last turn was cut short, so its changes cannot be "
            "told from later edits. Send `!undo` again to revert all of this; a patch is saved."
            f"\n\n{await diffstat(run.checkpoints, turn.changes)}"
        )
    saved = [change for change in turn.changes if change.saved]
    now = await run.checkpoints.read([change.path for change in saved])
    edited = [c.path for c in saved if now[c.path] not in (c.before, c.after)]
    if edited := edited + await asyncio.to_thread(run.checkpoints.in_the_way, saved):
        raise HostError(
            f"Nothing was undone, because it would destroy later edits to {names(edited)}. "
            "Ask the agent to revert its part, or do it by hand."
        )
    patch = await journal.revert(saved, f"undo-{turn.turn_id}")
    journal.mark_undone(turn.turn_id, turn_id)
    parts = [f"Undid the last turn that changed files. What was reverted is saved in `{patch}`."]
    if await run.checkpoints.head() != turn.start.head:
        parts.append("Commits made since then stay; the revert is not committed.")
    if unsaved := [change.path for change in turn.changes if not change.saved]:
        parts.append(f"There is no copy to put back of {names(unsaved)}.")
    parts.append(
        await diffstat(run.checkpoints, [Change(c.path, c.after, c.before) for c in saved])
    )
    return Outcome(
        text="\n\n".join(parts).strip(), changed=tuple(printable_path(c.path) for c in saved)
    )
