"""Changes, as a reply describes them."""

from __future__ import annotations

from collections.abc import Sequence

from gateway.host.workspace.checkpoints import Change, Checkpoints
from gateway.text import fenced, printable_path

MAX_LISTED = 20


async def diffstat(checkpoints: Checkpoints, changes: Sequence[Change]) -> str:
    stat = await checkpoints.diff(changes, f"--stat=72,48,{MAX_LISTED}")
    unsaved = [change.path for change in changes if not change.saved]
    parts = [
        fenced(stat.decode(errors="replace")) if stat else "",
        f"Also changed, but not in the diff: {names(unsaved)}." if unsaved else "",
    ]
    return "\n\n".join(filter(None, parts))


def names(paths: Sequence[str]) -> str:
    listed = ", ".join(f"`{printable_path(path)}`" for path in paths[:MAX_LISTED])
    return f"{listed} and {len(paths) - MAX_LISTED} more" if paths[MAX_LISTED:] else listed
