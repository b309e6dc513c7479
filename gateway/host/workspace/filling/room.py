"""Keeps new worktrees and clones from filling the disk that the database needs."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from backends.process.tasks import cancel_and_wait
from gateway.disk import RESERVE_FOR_FILES, problem_with_room
from gateway.host.errors import HostError
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.reporter import Reporter

_Result = TypeVar("_Result")
_BLOCK_BYTES = 4_096
REPORT_SECONDS = 2.0


def insist_on_room(folder: Path, needed_bytes: int = 1) -> None:
    if problem := problem_with_room(folder, needed_bytes):
        raise HostError(
            f"There is no room for this conversation's checkout: {problem}. "
            f"A checkout must leave free, on the disk of DATA_DIR, {RESERVE_FOR_FILES}. "
            "Send your message again once there is room."
        )


async def insist_on_room_for_files(repo: Repo) -> None:
    """Raise `HostError` unless HEAD's files would leave the reserve free."""
    listing = await repo.git("ls-tree", "-r", "--long", "-z", "HEAD")
    insist_on_room(repo.root, 1 + await asyncio.to_thread(_size_of_listed_files, listing))


async def downloading(
    work: Awaitable[_Result], what: str, folder: Path, reporter: Reporter
) -> _Result:
    """Show how much the `work` has added to `folder`, and end it when it reaches the reserve."""
    task = asyncio.ensure_future(work)
    try:
        reporter.step(f"Fetching {what}")
        at_first = None
        while not (await asyncio.wait([task], timeout=REPORT_SECONDS))[0]:
            insist_on_room(folder)
            size = await asyncio.to_thread(_size_of_folder, folder)
            at_first = size if at_first is None else min(at_first, size)
            reporter.step(f"Fetching {what}: {(size - at_first) / 2**20:,.0f} MiB so far")
        return task.result()
    finally:
        await cancel_and_wait(task)


def _size_of_listed_files(listing: bytes) -> int:
    total = 0
    for line in filter(None, listing.split(b"\0")):
        _mode, _kind, _id, size = line.partition(b"\t")[0].split()
        if size.isdigit():  # a submodule has none
            total += (int(size) // _BLOCK_BYTES + 1) * _BLOCK_BYTES
    return total


def _size_of_folder(top: Path) -> int:
    total = 0
    for folder, _, names in os.walk(top):
        for name in names:
            with suppress(OSError):  # git has just renamed it
                total += os.lstat(os.path.join(folder, name)).st_size
    return total
