"""Carries what a conversation has in the operator's repository over to its clone.

That is its branch and, if it has a worktree, that one's registration: HEAD, the index, the reflog,
a merge or rebase that is under way, and submodules. The files stay where they are.
"""

from __future__ import annotations

import asyncio
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from backends.beneath import read_beneath, write_beneath
from gateway.host.workspace.changes.undo_log import UndoLog
from gateway.host.workspace.clones.clone import Clone
from gateway.host.workspace.clones.plumbing import HostRepo, copy_objects, existing_objects
from gateway.host.workspace.git.branches import delete_branch
from gateway.host.workspace.git.remote_urls import without_credentials
from gateway.host.workspace.git.repo import OBJECT_ID, alternates_variable, read_short_file
from gateway.host.workspace.lock import DirectoryLock
from gateway.host.workspace.worktrees.registrations import delete_registration, registration_of

# What a worktree's registration holds that a repository's own git folder can use as it is.
_NAMES_COMMITS = (
    "HEAD",
    "ORIG_HEAD",
    "*MERGE_*",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
    "logs/HEAD",
    "rebase-*/*",
    "sequencer/*",
)
_URL = re.compile(r"\w+://[^\s\"]+")
_INDEX = ("index", "sharedindex.*", "info/sparse-checkout")


async def take_over_pushed_branch(clone: Clone) -> None:
    """Copy the pushed branch as the operator last fetched it, for when the remote is down."""
    branch = clone.forge_branch or clone.branch
    if pushed := await clone.main.commit_of(f"refs/remotes/{clone.snapshot.remote}/{branch}"):
        await _copy_from_operator(clone, clone.outbox.repo, [pushed])
        await clone.outbox.repo.git("update-ref", clone.outbox.pushed_ref, pushed)


async def take_over_branch(clone: Clone, draft: HostRepo, ref: str) -> None:
    if commit := await clone.main.commit_of(ref):
        await _copy_from_operator(clone, draft, [commit])
        await draft.git("update-ref", ref, commit)


async def take_over_worktree(clone: Clone, draft: HostRepo, registration: Path) -> None:
    await asyncio.to_thread(_copy_files, registration, draft.git_dir, _INDEX)
    texts = await asyncio.to_thread(_copy_files, registration, draft.git_dir, _NAMES_COMMITS)
    await asyncio.to_thread(_copy_submodules, registration, draft.git_dir)

    ids = OBJECT_ID.findall(os.fsdecode(b"\n".join(texts)))
    staged = await draft.git("ls-files", "--stage", env=alternates_variable(clone.main.common_dir))
    ids += OBJECT_ID.findall(os.fsdecode(staged))
    await _copy_from_operator(clone, draft, ids)
    await draft.run("write-tree")  # the index may name trees as well, which this makes anew
    with suppress(FileNotFoundError):
        # Git rereads only the files that are as new as the index, so a later time would hide edits.
        written_ns = (registration / "index").lstat().st_mtime_ns
        os.utime(draft.git_dir / "index", ns=(written_ns, written_ns))

    # The agent may have moved to another branch, or be rebasing one.
    for name in ("HEAD", "rebase-merge/head-name", "rebase-apply/head-name"):
        ref = read_short_file(registration, registration / name).removeprefix("ref: ")
        if ref.startswith("refs/heads/"):
            await take_over_branch(clone, draft, ref)


async def take_over_undo_history(clone: Clone, view: HostRepo, undo_log: UndoLog) -> None:
    """Copy the objects that checkpoints refer to, and that only the operator's repository has."""
    await _copy_from_operator(clone, view, await asyncio.to_thread(undo_log.object_ids))


async def leave_operators_repository(clone: Clone) -> None:
    """Delete the worktree's registration, and its branch if the clone has the same commit.

    Call this once the clone is in place, and before an agent uses it.
    """
    main = clone.main
    if registration := registration_of(main, clone.path):
        await _repoint_submodules(clone, registration)
        with DirectoryLock(clone.path.parent, exclusive=True) as lock:
            await lock.acquire()
            await asyncio.to_thread(delete_registration, registration)
    if os.path.lexists(clone.repo.git_dir / "info/sparse-checkout"):
        await clone.repo.run("sparse-checkout", "disable")  # or the rest would count as deleted
    ref = f"refs/heads/{clone.branch}"
    if await main.commit_of(ref) == await clone.repo.commit_of(ref):
        await delete_branch(main, clone.branch)


async def _copy_from_operator(clone: Clone, target: HostRepo, ids: Iterable[str]) -> None:
    """Copy those of the objects that the operator's repository has, and `target` lacks."""
    theirs = clone.main.common_dir
    available = await existing_objects(target, set(ids), alternates_variable(theirs))
    if missing := available - await existing_objects(target, available):
        await copy_objects(target, theirs, missing, clone.snapshot.default.refs)


def _copy_files(registration: Path, git_dir: Path, patterns: Iterable[str]) -> list[bytes]:
    """Copy the files that match, and return their contents.

    A hook could have written to the registration, so no link in it is followed.
    """
    contents = []
    for pattern in patterns:
        for path in registration.glob(pattern):
            if path.is_file() and path.resolve() == path:
                contents.append(read_beneath(registration, path))
                write_beneath(git_dir, git_dir / path.relative_to(registration), contents[-1])
    return contents


def _copy_submodules(registration: Path, git_dir: Path) -> None:
    modules = registration / "modules"
    if modules.is_dir() and not modules.is_symlink():
        shutil.copytree(modules, git_dir / "modules", symlinks=True)
    for module in _submodule_folders(git_dir):
        config = os.fsdecode(read_beneath(git_dir, module / "config"))
        config = _URL.sub(lambda url: without_credentials(url[0]), config)
        write_beneath(git_dir, module / "config", os.fsencode(config))


async def _repoint_submodules(clone: Clone, registration: Path) -> None:
    """Correct the relative paths by which each submodule and its moved git folder are linked."""
    for module in await asyncio.to_thread(list, _submodule_folders(registration)):
        moved = clone.repo.git_dir / module.relative_to(registration)
        config = ("config", f"--file={moved / 'config'}", "core.worktree")
        files = Path(os.path.normpath(module / await clone.repo.query(*config)))
        if clone.path not in files.parents:  # this one was done before a kill
            continue
        with suppress(OSError):  # the submodule's folder may be a link by now
            pointer = f"gitdir: {os.path.relpath(moved, files)}\n"
            write_beneath(clone.path, files / ".git", os.fsencode(pointer))
        await clone.repo.git(*config, os.path.relpath(files, moved))


def _submodule_folders(git_dir: Path) -> Iterator[Path]:
    if (git_dir / "modules").is_symlink():
        return
    for folder, _, names in os.walk(git_dir / "modules"):
        if "HEAD" in names and "config" in names:
            yield Path(folder)
