"""`!undo`: reverts the last turn that changed files, or the one whose button was pressed."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from backends.text import paragraphs
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.workspace.changes.change import Change
from gateway.host.workspace.changes.checkpoints import Checkpoints
from gateway.host.workspace.changes.diffstat import (
    changed_paths,
    diffstat,
    list_paths,
    patch_remark,
    unclear_remark,
    why_no_record,
)
from gateway.host.workspace.changes.undo_log import TurnChanges
from gateway.host.workspace.workspace import Workspace
from gateway.model.runner import Outcome, RunSpec
from gateway.text import plain


async def undo(context: JobContext) -> Outcome:
    """Revert one turn. This cannot be stopped, since half an undo is worse than none or all of it.

    If a kill or a full disk cuts it short all the same, doing it again finishes it.
    """
    workspace = context.workspace
    spec = context.spec
    for_chat = spec.shortens_paths
    which = "that turn" if spec.about_turn else "the last turn that changed files"
    if workspace.undo_log.has_undone(spec.turn_id):  # this very request, repeated after a restart
        where = "with the bot's operator" if for_chat else f"in `{context.layout.patches}`"
        return Outcome(text=f"Undid {which}. Its patch is {where}.")

    turn = await _turn_to_undo(workspace, spec)
    if turn and not _may_undo(turn, spec):
        person = plain(turn.author) if turn.author else "someone else"
        return Outcome(
            text=f"Nothing was undone: {person} asked for {which}, and only they or an admin may "
            "undo it. To undo a turn of your own, press `Undo` under its answer."
        )
    if not turn and spec.about_turn:
        reason = why_no_record(workspace.undo_log, spec.about_turn)
        return Outcome(text=f"There is nothing to undo. {reason}")
    if not turn and workspace.has_left_shared_checkout:
        return Outcome(
            text="There is nothing to undo on this conversation's branch. Its earlier turns worked "
            "in the shared checkout, which `!undo` no longer reaches. To take back what was "
            "published, ask the agent."
        )
    if not turn:
        return Outcome(text="There is nothing to undo: no recent turn here changed a file.")
    if turn.shown_to == spec.turn_id and turn.changes:
        again = "Press `Undo` below" if spec.about_turn else "Send `!undo` again"
        warning = (
            "Nothing is undone yet. The turn was cut short, so its changes cannot be told from "
            f"later edits by hand. {again} to revert all of this; a patch is saved."
        )
        summary = await diffstat(workspace.checkpoints, turn.changes)
        text = paragraphs(warning, summary, unclear_remark(turn.unclear))
        return Outcome(text=text, needs_confirming=True)
    if not turn.changes:
        workspace.undo_log.mark_undone(turn.turn_id, by_turn=spec.turn_id)
        onward = "" if spec.about_turn else "Another `!undo` goes on to the turn before it."
        return Outcome(text=paragraphs("Nothing was undone.", unclear_remark(turn.unclear), onward))

    saved = [change for change in turn.changes if change.saved]
    unsaved = [change.path for change in turn.changes if not change.saved]
    patch = await _revert(workspace, turn, saved, spec.turn_id)

    parts = [f"Undid {which}. {patch_remark(patch, for_chat=for_chat)}"]
    if await workspace.checkpoints.head() != turn.start.head:
        parts.append("Commits made since then stay; the revert is not committed.")
    if unsaved:
        parts.append(f"There is no copy to put back of {list_paths(unsaved)}.")
    parts.append(unclear_remark(turn.unclear))
    parts.append(await diffstat(workspace.checkpoints, [change.inverse() for change in saved]))
    return Outcome(text=paragraphs(*parts), changed=changed_paths(saved))


async def _turn_to_undo(workspace: Workspace, spec: RunSpec) -> TurnChanges | None:
    """The turn that was asked for, or else the latest in the undo log, with its changes.

    A turn that was cut short never recorded them. It is given what has changed since it began,
    marked as shown to this `!undo`, if that may undo it. If nothing has changed, it is dropped.
    """
    undo_log = workspace.undo_log
    while turn := (undo_log.get(spec.about_turn) if spec.about_turn else undo_log.latest()):
        if turn.changes is not None:
            return turn
        found = await workspace.changes_since(turn)
        if not found.own and not found.unclear:
            undo_log.drop(turn.turn_id)
        elif not _may_undo(turn, spec):
            return turn
        else:
            shown = replace(turn, changes=found.own, unclear=found.unclear, shown_to=spec.turn_id)
            undo_log.put(shown)
    return None


def _may_undo(turn: TurnChanges, spec: RunSpec) -> bool:
    return spec.own_turns is None or turn.turn_id in spec.own_turns


async def _revert(
    workspace: Workspace, turn: TurnChanges, changes: Sequence[Change], undo_id: str
) -> Path:
    """Revert the changes and mark the turn as undone. Return the path of the saved patch."""
    if edited := await _later_edits(workspace.checkpoints, changes):
        raise HostError(
            f"Nothing was undone, because it would destroy later edits to {list_paths(edited)}. "
            "Ask the agent to revert its part, or do it by hand."
        )
    workspace.undo_log.make_latest(turn.turn_id)  # so that any next `!undo` finishes this one
    try:
        patch = await workspace.revert(changes, patch_name=f"undo-{turn.turn_id}")
    except HostError as error:
        advice = "No file is damaged. Once that is put right, send `!undo` again to finish."
        raise HostError(paragraphs(str(error), advice)) from error
    workspace.undo_log.mark_undone(turn.turn_id, by_turn=undo_id)

    # A turn that was cut short must not take this for a change of its own.
    with suppress(HostError):
        if tracker := workspace.track(undo_id):
            with closing(tracker):
                tracker.conclude([change.inverse() for change in changes])
    return patch


async def _later_edits(checkpoints: Checkpoints, changes: Sequence[Change]) -> list[str]:
    """The files with later work in them that reverting these changes would destroy."""
    now = await checkpoints.read([change.path for change in changes])
    edited = [
        change.path for change in changes if now[change.path] not in (change.before, change.after)
    ]
    return edited + await asyncio.to_thread(checkpoints.in_the_way, changes)
