"""Has git write a new checkout's index once more, which makes every later `git status` quick.

Git cannot tell by its time whether a file has changed, if it was written in the same second as the
index. It reads each such file whole, at every `git status`, until the index is written again. Our
own `git status` does not write it, since that would take a lock which the agent's git may want.
"""

from __future__ import annotations

import time
from contextlib import suppress

from gateway.host.errors import HostError
from gateway.host.workspace.own_checkout import OwnCheckout

_MARK = "index-refreshed"
_QUICK_STATUS = ("--porcelain", "--untracked-files=no", "--ignore-submodules=all")


async def refresh_first_index(own: OwnCheckout) -> None:
    """Rewrite the index, once for each checkout, and ignore a failure. Call it between turns."""
    mark = own.host_files / _MARK
    with suppress(OSError, HostError):
        if mark.exists() or _is_of_this_second(own):
            return
        mark.touch()
        repo = own.repo
        may_write_index = {"GIT_OPTIONAL_LOCKS": "1"}
        await repo.git("status", *_QUICK_STATUS, writable=repo.history_paths, env=may_write_index)


def _is_of_this_second(own: OwnCheckout) -> bool:
    return int((own.repo.git_dir / "index").lstat().st_mtime) == int(time.time())
