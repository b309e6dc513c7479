"""Deletes an idle folder in two steps: one rename takes it out of use, and it is emptied later."""

from __future__ import annotations

import time
from pathlib import Path

from gateway.host.subprocesses import delete_tree

_RETIRED_PREFIX = ".pruned-"


def retire(folder: Path, *, into: Path | None = None) -> None:
    """Rename the folder for `delete_retired` to find, in its own parent or in `into`."""
    parent = into or folder.parent
    folder.rename(parent / f"{_RETIRED_PREFIX}{time.time_ns()}")


async def delete_retired(*parents: Path) -> None:
    for parent in parents:
        for folder in list(parent.glob(f"{_RETIRED_PREFIX}*")):
            await delete_tree(folder)
