"""Fills a submodule. The host fetches it, since a sandbox has no credentials.

Its `.git` is a folder among its own files, so it needs nothing of the operator's repository.
"""

from __future__ import annotations

import asyncio
import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from gateway.host.errors import HostError
from gateway.host.subprocesses import delete_tree
from gateway.host.workspace.changes.change import Change, is_submodule
from gateway.host.workspace.clones.plumbing import FETCH, TRACKING, HostRepo, copy_objects
from gateway.host.workspace.filling.downloads import DOWNLOAD_SECONDS, REMOTE, Origin
from gateway.host.workspace.filling.first_checkout import check_out_all_files
from gateway.host.workspace.git.remote_urls import without_credentials
from gateway.host.workspace.git.repo import Repo, read_short_file
from gateway.host.workspace.lock import DirectoryLock

_FILLED_AT = "threadhand-filled-at"
_INDEX_ENTRY = re.compile(rb"(?:^|\0)160000 (\w+) 0\t([^\0]+)")
_PATH_KEY = re.compile(r"submodule\.(.+)\.path")


@dataclass(frozen=True)
class Submodule:
    path: str
    commit: str
    url: str  # empty if the base branch does not know it


async def list_submodules(repo: Repo, origin: Origin) -> list[Submodule]:
    """The checkout's submodules, but for any that is set to `update = none`."""
    settings = await origin.trusted_settings(".gitmodules")
    matches = filter(None, map(_PATH_KEY.fullmatch, settings))
    names = {settings[match[0]]: match[1] for match in matches}
    if not origin.is_submodule:
        settings |= dict(origin.source.settings)  # the operator may have chosen other addresses
    submodules = []
    for commit, listed_path in _INDEX_ENTRY.findall(await repo.git("ls-files", "--stage", "-z")):
        path = os.fsdecode(listed_path)
        section = f"submodule.{names.get(path, '')}"
        if settings.get(f"{section}.update") != "none":
            url = resolve_url(settings.get(f"{section}.url", ""), origin.url)
            submodules.append(Submodule(path, commit.decode(), url))
    return submodules


def resolve_url(url: str, parent_url: str) -> str:
    """A submodule's full address.

    One that starts with `./` or `../` is relative to `parent_url`.
    """
    if not url.startswith(("./", "../")):
        return url
    start = parent_url.rstrip("/")
    separator = "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            cut = max(start.rfind("/"), start.rfind(":"), 0)  # as in `git@example.com:api.git`
            start, separator = start[:cut], start[cut : cut + 1]
    return f"{start}{separator}{url}"


async def fill_submodule(
    outer: Repo, outer_origin: Origin, submodule: Submodule, cache: Path, draft_folder: Path
) -> tuple[Repo, Origin]:
    """Return its checkout, and where the submodules and large files in that come from."""
    if not submodule.url:
        raise HostError("The base branch has no address for it, and no other is trusted.")
    folder = outer.root / submodule.path
    if Path(os.path.realpath(folder)) != folder or not folder.is_dir():
        raise HostError("Its place is not a plain folder.")

    key = hashlib.sha256(os.fsencode(submodule.url)).hexdigest()[:16]
    history = HostRepo.at(cache / f"{key}.git", outer.commands)
    in_base = f"{outer_origin.trusted_commit}:{submodule.path}"
    origin = replace(
        outer_origin,
        url=submodule.url,
        history=history,
        trusted_commit=await outer_origin.history.commit_of(in_base),
        is_submodule=True,
    )
    if not origin.trusted_commit:
        raise HostError("It is not in the base branch.")
    await _fetch(origin, {submodule.commit, origin.trusted_commit})

    await delete_tree(draft_folder)
    await _build_git_folder(HostRepo.at(draft_folder, outer.commands), origin, submodule.commit)
    await delete_tree(folder / ".git")  # of an attempt that was cut short
    draft_folder.rename(folder / ".git")
    repo = Repo(folder, folder / ".git", folder / ".git", outer.commands)
    await check_out_all_files(repo)
    return repo, origin


def unmoved_submodules(top: Path, changes: Iterable[Change]) -> set[str]:
    """The submodules that differ only because a merge updated their commit and not their files."""
    unmoved = set()
    for change in changes:
        git_dir = top / change.path / ".git"
        if not is_submodule(change.before):
            continue
        filled_at = read_short_file(top, git_dir / _FILLED_AT)
        has_moved_on = filled_at and not change.before.endswith(filled_at)
        if has_moved_on and filled_at == read_short_file(top, git_dir / "HEAD"):
            unmoved.add(change.path)
    return unmoved


async def _fetch(origin: Origin, commits: set[str]) -> None:
    """Fetch the commits into a copy that all conversations share, and that no sandbox shows."""
    history = origin.history
    history.git_dir.mkdir(exist_ok=True)
    with DirectoryLock(history.git_dir, exclusive=True) as lock:
        await lock.acquire()
        await asyncio.to_thread(history.clear_stale_locks)
        await history.create(await origin.source.checkout.object_format())
        for commit in sorted(commits):
            kept = f"refs/wanted/{commit}"  # it exists only once all its history is there
            if await history.commit_of(kept):
                continue
            online = await origin.connect()
            fetch = (*FETCH, "--no-tags", "--", REMOTE)
            direct = await online.repo.run(*fetch, f"{commit}:{kept}", env=online.env)
            if direct.returncode:  # not every server gives out a commit by its id
                await online.repo.git(*fetch, "+refs/heads/*:refs/heads/*", env=online.env)
                await history.git("update-ref", kept, commit)


async def _build_git_folder(draft: HostRepo, origin: Origin, commit: str) -> None:
    await draft.create(await origin.source.checkout.object_format())
    await draft.configure(
        [
            ("core.bare", "false"),
            ("remote.origin.url", without_credentials(origin.url)),
            ("remote.origin.fetch", f"+refs/heads/*:{TRACKING}*"),
            *origin.source.file_content_settings,
        ]
    )
    patient = replace(draft, commands=replace(draft.commands, timeout=DOWNLOAD_SECONDS))
    await copy_objects(patient, origin.history.git_dir, [commit], known=[])
    for name in ("HEAD", _FILLED_AT):
        (draft.git_dir / name).write_text(f"{commit}\n")
