"""Deletes the lock files that a killed git has left, and never one of a git that still runs."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil
import structlog

from backends.beneath import open_beneath
from gateway.host.workspace.git.repo import Repo

log = structlog.get_logger()

_CLOCK_SLACK_SECONDS = 2  # the time at which a process started is known only roughly
# These run for as long as an editor is open, and take no locks.
_READERS = {"cat-file", "fsmonitor--daemon", "credential-cache--daemon", "check-ignore"}


def locks_of(repo: Repo, branch: str) -> list[Path]:
    """The lock files that `git add` and `git commit` take in this checkout, on this branch."""
    locks = [repo.git_dir / "index.lock", repo.git_dir / "HEAD.lock"]
    if branch:
        locks.append(repo.common_dir / f"refs/heads/{branch}.lock")
    return locks


async def clear_stale_locks(locks: Sequence[Path], *users: Repo) -> None:
    """Delete each lock, unless a git that works in one of the `users` may be holding it."""
    folders = [path for repo in users for path in (repo.root, repo.git_dir)]
    for lock in locks:
        if os.path.lexists(lock):
            await asyncio.to_thread(_clear_if_stale, lock, folders)


def _clear_if_stale(lock: Path, folders: Sequence[Path]) -> None:
    with suppress(OSError):  # its owner has finished, or it is not ours to delete
        with open_beneath(Path(lock.anchor), lock) as file:  # an agent may put a link on the way
            before = os.fstat(file.fileno())
        if before.st_uid != os.geteuid():  # another user's processes are closed to us
            return
        if any(_may_hold(each, lock, before.st_mtime, folders) for each in psutil.process_iter()):
            return
        _delete_if_unchanged(lock, before)


def _delete_if_unchanged(lock: Path, before: os.stat_result) -> None:
    folder = os.open(lock.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        now = os.lstat(lock.name, dir_fd=folder)
        if os.path.samestat(now, before) and now.st_mtime_ns == before.st_mtime_ns:
            os.unlink(lock.name, dir_fd=folder)
            log.warning("deleted the lock of a git that was killed", path=str(lock))
    finally:
        os.close(folder)


def _may_hold(
    process: psutil.Process, lock: Path, locked_at: float, folders: Sequence[Path]
) -> bool:
    is_git = False
    try:
        if process.uids().effective != os.geteuid() or process.status() == psutil.STATUS_ZOMBIE:
            return False
        is_git = process.name() == "git"
        if any(file.path == str(lock) for file in process.open_files()):
            return True
        # Git closes the file but keeps the lock while it waits for an editor or a hook.
        if not is_git or process.create_time() > locked_at + _CLOCK_SLACK_SECONDS:
            return False
        arguments = process.cmdline()
        if _READERS.intersection(arguments[1:2]):
            return False
        named = [*arguments, process.environ().get("GIT_DIR", "")]
        directory = Path(process.cwd())
        places = [directory, *(directory / text.removeprefix("--git-dir=") for text in named)]
        return any(
            Path(os.path.normpath(place)).is_relative_to(folder)
            for place in places
            for folder in folders
        )
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return is_git
