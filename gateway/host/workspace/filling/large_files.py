"""Moves the contents of Git LFS files between a checkout and their server.

Inside a sandbox git-lfs has no credentials, so the host runs it on a repository of its own, and
copies the contents to the checkout's store or from there.
"""

from __future__ import annotations

import asyncio
import hashlib
import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from backends.beneath import open_beneath
from gateway.host.errors import HostError
from gateway.host.layout import DataLayout
from gateway.host.subprocesses import delete_tree, failure
from gateway.host.workspace.clones.source import Source
from gateway.host.workspace.filling.downloads import REMOTE, Origin, open_origin
from gateway.host.workspace.filling.room import insist_on_room
from gateway.host.workspace.git.config import Setting
from gateway.host.workspace.git.repo import Connection, Repo
from gateway.host.workspace.own_checkout import OwnCheckout

_WITH_PATTERNS = {"GIT_LITERAL_PATHSPECS": "0"}  # git-lfs needs them too
_LISTED_ID = re.compile(rb"^([0-9a-f]{64}) ", re.MULTILINE)
_ADDED_ID = re.compile(rb"^\+oid sha256:([0-9a-f]{64})$", re.MULTILINE)
_CHUNK_BYTES = 2**20
_STORE = "lfs"  # within a git folder


async def uses_large_files(repo: Repo, commit: str = "HEAD") -> bool:
    search = ("grep", "--quiet", "--fixed-strings", "filter=lfs", commit, "--", "*.gitattributes")
    return (await repo.run(*search, env=_WITH_PATTERNS)).returncode == 0


def store_of(layout: DataLayout, repo: Repo) -> Path:
    """Where git-lfs keeps the contents for this checkout.

    A sandbox must not write the operator's store, so there a worktree's own takes its place.
    """
    is_worktree = repo.git_dir != repo.common_dir
    if is_worktree and repo.commands.confine:
        return layout.large_files_of(repo.root)
    return repo.common_dir / _STORE


async def fill_large_files(repo: Repo, origin: Origin, cache: Path, store: Path) -> None:
    """Replace the pointers in a new checkout. Raises `HostError` if any may be left."""
    _insist_on_git_lfs(repo)
    if not await repo.query("config", "filter.lfs.clean"):
        raise HostError(
            "Git does not know of git-lfs here. The operator must run `git lfs install`."
        )
    if store != origin.source.checkout.common_dir / _STORE:
        await delete_tree(store)  # a hook may have left links in it
    store.mkdir(exist_ok=True)

    commit = await origin.history.commit_of(f"{await repo.head()}^{{commit}}")
    cache.mkdir(exist_ok=True)
    with suppress(FileExistsError):  # a submodule's history is kept
        git_dir = origin.history.git_dir
        (git_dir / _STORE).symlink_to(os.path.relpath(cache, git_dir))
    online = await _connect(origin)
    fetch = ("lfs", "fetch", REMOTE, commit or origin.trusted_commit)
    problem = failure(await online.repo.run(*fetch, env=online.env))

    listing = await repo.git("lfs", "ls-files", "--long", env=_WITH_PATTERNS)
    ids = {found.decode() for found in _LISTED_ID.findall(listing)}
    await asyncio.to_thread(_copy_to_checkout, ids, cache, store)
    await repo.git("lfs", "checkout", writable=repo.history_paths, env=_WITH_PATTERNS)
    if problem:
        raise HostError(f"`git lfs fetch` failed:\n{repo.commands.quote(problem)}")


async def upload_large_files(
    layout: DataLayout, checkout: OwnCheckout, exported: Repo, commit: str
) -> None:
    """Upload what the pointers in the branch's commits stand for. Call it before the push."""
    if not await uses_large_files(exported, commit):
        return
    default = await checkout.default_branch()
    plain = ("--format=", "--patch", "--text", "--no-ext-diff", "--no-textconv", "--no-color")
    own_commits = (commit, "--not", default.refs[-1], "--")
    patches = await exported.git("log", *plain, "-m", "-G^oid sha256:", *own_commits)
    ids = {found.decode() for found in _ADDED_ID.findall(patches)}
    if not ids:
        return
    _insist_on_git_lfs(exported)

    repo = checkout.repo
    source = await Source.read(checkout.main)
    scratch = layout.host_files_of(repo.root) / "origin.git"
    lender = exported.common_dir
    async with open_origin(
        source, default.remote, default.name, lender, scratch, to_push=True
    ) as origin:
        outgoing = scratch / _STORE
        # The others came with someone else's commits, so the server has them.
        ours: set[str] = set()
        for store in {store_of(layout, repo), repo.common_dir / _STORE}:
            ours.update(await asyncio.to_thread(_copy_from_checkout, ids - ours, store, outgoing))
        online = await _connect(origin)
        for object_id in sorted(ours):
            push = ("lfs", "push", "--object-id", REMOTE, object_id)
            if problem := failure(await online.repo.run(*push, env=online.env)):
                raise HostError(
                    "Nothing was pushed, since a Git LFS file could not be uploaded:\n"
                    f"{repo.commands.quote(problem)}"
                )


def _insist_on_git_lfs(repo: Repo) -> None:
    if not shutil.which("git-lfs", path=repo.commands.env.get("PATH")):
        raise HostError("The repository uses Git LFS. The operator must install git-lfs.")


async def _connect(origin: Origin) -> Connection:
    """Connect to the Git LFS server, with the contents kept in the origin's `history`."""
    settings: list[Setting] = []
    if url := (await origin.trusted_settings(".lfsconfig")).get("lfs.url"):
        settings.append(("lfs.url", url))
    if not origin.is_submodule:
        settings += [each for each in origin.source.settings if each[0].startswith("lfs.")]
    # A full path would also be taken for the store of a remote that is on this machine.
    settings += [("lfs.storage", _STORE), ("lfs.locksVerify", "false")]
    return await origin.connect(*settings, env=_WITH_PATTERNS)


def _place_in(store: Path, object_id: str) -> Path:
    return store / "objects" / object_id[:2] / object_id[2:4] / object_id


def _copy_to_checkout(ids: Collection[str], cache: Path, store: Path) -> None:
    """Copy fetched contents to the store. With links, an agent could change what others share."""
    fetched = [each for each in ids if _place_in(cache, each).exists()]
    size = sum(_place_in(cache, each).stat().st_size for each in fetched)
    insist_on_room(store, 1 + 2 * size)  # once in the store, and once among the files
    for object_id in fetched:
        place = _place_in(store, object_id)
        if not place.exists():
            place.parent.mkdir(parents=True, exist_ok=True)
            draft = place.with_suffix(".part")
            shutil.copyfile(_place_in(cache, object_id), draft)
            draft.rename(place)


def _copy_from_checkout(ids: Collection[str], store: Path, outgoing: Path) -> list[str]:
    """Copy those that the store has, and return their ids.

    Each is checked: an agent can write it.
    """
    copied = []
    for object_id in ids:
        try:
            original = open_beneath(store.parent.parent, _place_in(store, object_id))
        except OSError:
            continue
        place = _place_in(outgoing, object_id)
        place.parent.mkdir(parents=True, exist_ok=True)
        digest = hashlib.sha256()
        with original, place.open("wb") as copy:
            while chunk := original.read(_CHUNK_BYTES):
                digest.update(chunk)
                copy.write(chunk)
        if digest.hexdigest() != object_id:
            raise HostError(f"Nothing was pushed: the Git LFS object {object_id} is damaged.")
        copied.append(object_id)
    return copied
