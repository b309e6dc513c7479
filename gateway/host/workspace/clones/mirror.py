"""The bare repository whose objects all the clones of one repository share.

Only the host writes it, and it borrows nothing from the operator's checkout. Every clone can read
all its objects, so it takes no conversation's branch, and of the operator's only the default one.
"""

from __future__ import annotations

import asyncio
import hashlib
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import structlog

from backends.files import write_atomically
from gateway.host.errors import HostError
from gateway.host.subprocesses import CommandRunner, failure
from gateway.host.workspace.branches import (
    FETCH_SECONDS,
    DefaultBranch,
    find_default_branch,
    missing_base,
    newer_of,
)
from gateway.host.workspace.clones.plumbing import FETCH, TRACKING, HostRepo
from gateway.host.workspace.clones.source import Source
from gateway.host.workspace.git import Repo
from gateway.host.workspace.lock import DirectoryLock
from gateway.host.workspace.own_checkout import BRANCH_PREFIX
from gateway.host.workspace.records import read_record, write_record

log = structlog.get_logger()

_LOCAL = "refs/bases/"  # the operator's own copies of the base branches
_PINS = "refs/pins/"
_WHOLE_HISTORY_SECONDS = 1_800
# After a refresh, later turns go without one for so many times as long as it took.
PAUSE_FACTOR = 20
_MAX_PAUSE_SECONDS = 300
_MAX_LOOSE_OBJECTS = 5_000
_MAX_PACKS = 50


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """What the mirror held after its last refresh. Its field names are a stored format."""

    object_format: str
    default_name: str
    remote: str  # the operator's name for it; empty if there is none
    url: str  # without credentials
    local_commit: str  # of the operator's default branch, if there is one
    refs: dict[str, str]  # the remote's branches, and tags, under the names that a clone gives them
    fetch_failed: bool
    started_at: float
    pause_seconds: float

    @property
    def default(self) -> DefaultBranch:
        commits = (self.local_commit, self.refs.get(f"{TRACKING}{self.default_name}", ""))
        return DefaultBranch(self.default_name, self.remote, tuple(filter(None, commits)))

    @property
    def tips(self) -> set[str]:
        """The newest commit of each branch."""
        remote_tips = [commit for ref, commit in self.refs.items() if ref.startswith(TRACKING)]
        return {*self.default.refs, *remote_tips}


class Mirror:
    """It has a snapshot for each base that conversations start from. This one speaks of `base`."""

    def __init__(self, folder: Path, commands: CommandRunner, base: str = "") -> None:
        self.folder = folder
        self._base = base
        key = hashlib.sha256(base.encode()).hexdigest()[:16]
        self._local_ref = f"{_LOCAL}{key}"
        self._repo = HostRepo.at(folder, commands)
        self._snapshot_file = folder / f"snapshot-{key}.json"

    def snapshot(self) -> Snapshot | None:
        """None until a refresh has been finished."""
        return read_record(self._snapshot_file, Snapshot)

    def shallow_commits(self) -> bytes:
        """Git's list of the commits whose parents are missing. Whoever borrows needs it too."""
        path = self.folder / "shallow"
        return path.read_bytes() if path.exists() else b""

    async def refresh(self, main: Repo) -> Snapshot | None:
        """Bring it up to date. None while the repository has no commit."""
        asked_at = time.time()
        self.folder.mkdir(parents=True, exist_ok=True)
        with DirectoryLock(self.folder, exclusive=True) as lock:
            await lock.acquire()
            last = self.snapshot()
            if last and asked_at <= last.started_at <= time.time():  # one serves all who waited
                return last
            return await self._refresh(main, last)

    async def refresh_if_due(self, main: Repo) -> Snapshot | None:
        """For a turn that has its clone already, and so should lose little time here."""
        last = self.snapshot()
        if not last:
            return await self.refresh(main)
        if 0 <= time.time() - last.started_at < last.pause_seconds:
            return last
        with DirectoryLock(self.folder, exclusive=True) as lock:
            if not lock.try_acquire():
                return last
            try:
                return await self._refresh(main, last) or last
            except HostError as error:
                log.warning("mirror not refreshed", mirror=str(self.folder), error=str(error))
                return last

    async def starting_point(self, snapshot: Snapshot) -> str:
        return await newer_of(self._repo, snapshot.default)

    async def pin(self, conversation: str, commits: Collection[str]) -> None:
        """Keep these commits, and those pinned before, whatever becomes of their branches.

        A pin is one commit that has them as its parents, so that refs do not pile up. Tags need
        none, as the mirror never drops one.
        """
        earlier = await self.pin_of(conversation)
        tree = await self._repo.git("hash-object", "-w", "-t", "tree", "--stdin")
        lines = [f"tree {tree.decode().strip()}"]
        lines += [f"parent {commit}" for commit in sorted({earlier, *commits}) if commit]
        signature = f"threadhand <threadhand@localhost> {int(time.time())} +0000"
        text = "\n".join([*lines, f"author {signature}", f"committer {signature}", "", "Pin", ""])
        pin = await self._repo.git(
            "hash-object", "-w", "-t", "commit", "--stdin", stdin=text.encode()
        )
        # `update-ref` would take a lock, which a refresh beside us would clear as a stale one.
        ref = self.folder / f"{_PINS}{conversation}"
        ref.parent.mkdir(exist_ok=True)
        write_atomically(ref, pin)

    async def pin_of(self, conversation: str) -> str:
        return await self._repo.commit_of(f"{_PINS}{conversation}")

    async def tidy(self, clones: Path) -> None:
        """Drop the pins of the clones that are no longer in that folder, and pack what is loose."""
        with DirectoryLock(self.folder, exclusive=True) as lock:
            if not lock.try_acquire() or not any(self.folder.glob("snapshot-*.json")):
                return
            await asyncio.to_thread(self._repo.clear_stale_locks)
            for ref in await self._list(_PINS):
                if not (clones / ref.removeprefix(_PINS)).exists():
                    await self._repo.git("update-ref", "-d", ref)
            # No object is ever deleted: a clone's own gc drops its copy of any that is here.
            if await asyncio.to_thread(self._is_scattered):
                await self._from_disk().git("repack", "--quiet", "-a", "-d", "--keep-unreachable")

    def _is_scattered(self) -> bool:
        objects = self.folder / "objects"
        loose = list(objects.glob("??/*"))
        packs = list(objects.glob("pack/*.pack"))
        return len(loose) > _MAX_LOOSE_OBJECTS or len(packs) > _MAX_PACKS

    async def _refresh(self, main: Repo, last: Snapshot | None) -> Snapshot | None:
        started_at = time.time()
        source = await Source.read(main)
        default = await find_default_branch(source.checkout, self._base)
        if not default.refs and not self._base:
            return None
        await asyncio.to_thread(self._repo.clear_stale_locks)
        object_format = last.object_format if last else await source.object_format()
        if not last:
            await self._repo.create(object_format)

        # The first time, the disk spares us most of the download. Later the remote comes first,
        # since a shallow checkout may lack the commits that join its newest ones to ours.
        if not last and not source.is_partial:
            await self._copy_remote_branches(source, default)
        needs_whole_history = not last and source.is_partial
        seconds = _WHOLE_HISTORY_SECONDS if needs_whole_history else FETCH_SECONDS
        problem = await self._fetch_remote(source, default, seconds)
        if problem and needs_whole_history:
            raise HostError(
                f"`{main.root}` is a partial clone, so its history must come from "
                f"`{default.remote}`, and `git fetch` failed:\n{main.commands.quote(problem)}"
            )
        if problem and last and not source.is_partial:
            await self._copy_remote_branches(source, default)
        local_commit = await self._copy_default_branch(source, default, last)

        pause = min((time.time() - started_at) * PAUSE_FACTOR, _MAX_PAUSE_SECONDS)
        snapshot = Snapshot(
            object_format=object_format,
            default_name=default.name,
            remote=default.remote,
            url=await source.public_url(default.remote) if default.remote else "",
            local_commit=local_commit,
            refs=await self._list(TRACKING, "refs/tags/"),
            fetch_failed=bool(problem),
            started_at=started_at,
            pause_seconds=pause if last else 0,  # the first one says nothing about the next
        )
        if self._base and not snapshot.default.refs:
            raise missing_base(self._base, f"`{main.root}` or on its remote")
        if not snapshot.default.refs:
            raise HostError(
                f"The branch `{default.name}` is neither in `{main.root}` nor on its remote. "
                f"Run `git remote set-head {default.remote} --auto` there."
            )
        write_record(self._snapshot_file, snapshot)
        return snapshot

    async def _fetch_remote(
        self, source: Source, default: DefaultBranch, seconds: float
    ) -> str | None:
        """Return how it failed, if it did."""
        if not default.remote:
            return None
        # An operator who keeps the checkout small does not want every branch.
        names = f"{default.name}*" if source.is_shallow or source.is_partial else "*"
        refspecs = (f"+refs/heads/{names}:{TRACKING}{names}", f"^refs/heads/{BRANCH_PREFIX}*")
        online = await source.connect(self._repo, seconds)
        options = ("--prune", "--update-shallow", "--", default.remote)
        return failure(await online.repo.run(*FETCH, *options, *refspecs, env=online.env))

    async def _copy_remote_branches(self, source: Source, default: DefaultBranch) -> None:
        """Take what the operator has fetched. Git declines whatever is older than our own."""
        if default.remote:
            theirs = f"refs/remotes/{default.remote}/"
            refspecs = (f"{theirs}*:{TRACKING}*", f"^{theirs}HEAD", f"^{theirs}{BRANCH_PREFIX}*")
            await self._from_disk().run(*_fetch_from(source), *refspecs)

    async def _copy_default_branch(
        self, source: Source, default: DefaultBranch, last: Snapshot | None
    ) -> str:
        ref = f"refs/heads/{default.name}" if default.name else "HEAD"
        commit = await source.checkout.commit_of(ref)
        if not commit or (last and last.local_commit == commit):
            return commit
        await self._from_disk().git(*_fetch_from(source), f"+{ref}:{self._local_ref}")
        return await self._repo.commit_of(self._local_ref)

    def _from_disk(self) -> Repo:
        return self._repo.unconfined(_WHOLE_HISTORY_SECONDS)

    async def _list(self, *prefixes: str) -> dict[str, str]:
        listing = await self._repo.query(
            "for-each-ref", "--format=%(refname) %(objectname)", *prefixes
        )
        return dict(line.split(" ") for line in listing.split("\n") if line)


def _fetch_from(source: Source) -> tuple[str, ...]:
    return (*FETCH, "--update-shallow", "--", str(source.checkout.root))
