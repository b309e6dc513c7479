"""Changes, as a reply describes them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from backends.text import paragraphs
from gateway.host.workspace.changes.change import Change
from gateway.host.workspace.changes.checkpoints import Checkpoints
from gateway.host.workspace.changes.undo_log import UndoLog
from gateway.text import fenced, printable_path

MAX_LISTED = 20
_LINE_WIDTH = 72
_NAME_WIDTH = 48


async def diffstat(checkpoints: Checkpoints, changes: Sequence[Change]) -> str:
    table = await checkpoints.diff(changes, f"--stat={_LINE_WIDTH},{_NAME_WIDTH},{MAX_LISTED}")
    unsaved = [change.path for change in changes if not change.saved]
    return paragraphs(
        fenced(table.decode(errors="replace")) if table else "",
        f"Also changed, but not in the diff: {list_paths(unsaved)}." if unsaved else "",
    )


def unclear_remark(paths: Sequence[str]) -> str:
    if not paths:
        return ""
    return (
        "Another turn worked in this directory at the same time, and I cannot tell whose changes "
        f"these are: {list_paths(paths)}. `!undo` and `!pr` leave them alone; `!diff` shows them."
    )


def why_no_record(undo_log: UndoLog, turn_id: str) -> str:
    """The reason to give when a button names a turn that is not in the undo log."""
    if undo_log.undone(turn_id):
        return "That turn has been undone already."
    return (
        "There is no record of that turn's changes. They are kept for RETENTION_DAYS, and only "
        "for the checkout that the conversation works in now."
    )


def list_paths(paths: Sequence[str]) -> str:
    """The first few paths, and a count of the rest, for use in a sentence."""
    listed = ", ".join(f"`{printable_path(path)}`" for path in paths[:MAX_LISTED])
    if len(paths) > MAX_LISTED:
        return f"{listed} and {len(paths) - MAX_LISTED} more"
    return listed


def changed_paths(changes: Sequence[Change]) -> tuple[str, ...]:
    """The paths as `Outcome.changed` has them."""
    return tuple(printable_path(change.path) for change in changes)


def patch_remark(patch: Path, *, for_chat: bool) -> str:
    """Say how to get reverted work back. People in chat cannot open a path on this machine."""
    if for_chat:
        return f"To get it back, ask the bot's operator for the patch `{patch.name}`."
    return f"What was reverted is saved in `{patch}`."
