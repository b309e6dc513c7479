"""The bare repository whose objects all the clones of one repository share.

Only the host writes it, and it borrows nothing from the operator's checkout. Every clone can read
all its objects, so it takes no conversation's branch, and of the operator's only the default one.
"""

from __future__ import annotations

import asyncio
import hashlib
import os
import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import structlog

from backends.files import write_atomically
from backends.process.tasks import uninterrupted
from gateway.host.errors import HostError
from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.clones.fetching import WHOLE_HISTORY_SECONDS, Fetching
from gateway.host.workspace.clones.plumbing import TRACKING, HostRepo
from gateway.host.workspace.clones.source import Source
from gateway.host.workspace.git.branches import DefaultBranch, newer_of
from gateway.host.workspace.git.repo import Repo, as_lines
from gateway.host.workspace.lock import DirectoryLock
from gateway.host.workspace.records import read_record, write_record

log = structlog.get_logger()

_LOCAL = "refs/bases/"  # the operator's own copies of the base branches
_PINS = "refs/pins/"
_USED = "used"
PAUSE_FACTOR = 20
_MAX_PAUSE_SECONDS = 300
_MAX_LOOSE_OBJECTS = 5_000
_MAX_PACKS = 50


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """What the mirror held after its last refresh. Its field names are a stored format."""

    base: str = ""  # as in `CheckoutRequest`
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
    """It keeps a snapshot for each base that conversations start from. An instance uses `base`."""

    def __init__(self, folder: Path, commands: CommandRunner, base: str = "") -> None:
        self.folder = folder
        self._base = base
        key = hashlib.sha256(base.encode()).hexdigest()[:16]
        self._local_ref = f"{_LOCAL}{key}"
        self._repo = HostRepo.at(folder, commands)
        self._snapshot_file = folder / f"snapshot-{key}.json"

    def snapshot(self) -> Snapshot | None:
        """What it held after the last refresh for this base. None if there has been none."""
        return read_record(self._snapshot_file, Snapshot)

    def any_snapshot(self) -> Snapshot | None:
        """The snapshot of any base. None if no refresh has ever finished."""
        path = next(self.folder.glob("snapshot-*.json"), None)
        return read_record(path, Snapshot) if path else None

    def note_use(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / _USED).touch()

    async def start_from(self, other: Mirror) -> None:
        """Begin with hard links to another mirror's objects, unless that one is busy."""
        snapshot = other.any_snapshot()
        if not snapshot or self.folder.exists():
            return
        with DirectoryLock(other.folder, exclusive=True) as lock:
            if not lock.try_acquire():
                return
            await self._repo.create(snapshot.object_format)
            with suppress(OSError):  # then they are downloaded
                await asyncio.to_thread(
                    _link_files, other.folder / "objects", self.folder / "objects"
                )
                refs = as_lines(f"{commit} {ref}" for ref, commit in snapshot.refs.items())
                write_atomically(self.folder / "packed-refs", refs)
                if shallow := other.shallow_commits():
                    write_atomically(self.folder / "shallow", shallow)

    def shallow_commits(self) -> bytes:
        """Git's list of the commits whose parents are missing. Each borrower needs a copy of it."""
        path = self.folder / "shallow"
        return path.read_bytes() if path.exists() else b""

    async def refresh(self, main: Repo) -> Snapshot | None:
        """Bring it up to date. None while the repository has no commit."""
        asked_at = time.time()
        self.folder.mkdir(parents=True, exist_ok=True)
        with DirectoryLock(self.folder, exclusive=True) as lock:
            await lock.acquire()
            last = self.snapshot()
            if last and asked_at <= last.started_at <= time.time():  # it began while we waited
                return last
            return await self._refresh(main, last)

    async def refresh_if_due(self, main: Repo) -> Snapshot | None:
        """Refresh it quickly, unless that was done lately.

        This is for a turn that has its clone already, and should lose little time here.
        """
        last = self.snapshot()
        if not last:
            return await self.refresh(main)
        if 0 <= time.time() - last.started_at < last.pause_seconds:
            return last
        return await self.refresh_quickly(main) or last

    async def refresh_quickly(self, main: Repo) -> Snapshot | None:
        """Refresh it with a short time limit.

        None if that fails, or another refresh is under way.
        """
        with DirectoryLock(self.folder, exclusive=True) as lock:
            if not lock.try_acquire():
                return None
            try:
                return await self._refresh(main, self.snapshot(), is_in_a_hurry=True)
            except HostError as error:
                log.warning("mirror not refreshed", mirror=str(self.folder), error=str(error))
                return None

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
            if not lock.try_acquire() or not self.any_snapshot():
                return
            await asyncio.to_thread(self._repo.clear_stale_locks)
            for ref in await self._list(_PINS):
                if not (clones / ref.removeprefix(_PINS)).exists():
                    await self._repo.git("update-ref", "-d", ref)
            # No object is ever deleted: a clone's own gc drops its copy of any that is here.
            if await asyncio.to_thread(self._is_scattered):
                patient = self._repo.unconfined(WHOLE_HISTORY_SECONDS)
                await patient.git("repack", "--quiet", "-a", "-d", "--keep-unreachable")

    def _is_scattered(self) -> bool:
        objects = self.folder / "objects"
        loose = list(objects.glob("??/*"))
        packs = list(objects.glob("pack/*.pack"))
        return len(loose) > _MAX_LOOSE_OBJECTS or len(packs) > _MAX_PACKS

    async def _refresh(
        self, main: Repo, last: Snapshot | None, *, is_in_a_hurry: bool = False
    ) -> Snapshot | None:
        started_at = time.time()
        source = await Source.read(main)
        await asyncio.to_thread(self._repo.clear_stale_locks)
        fetching = Fetching(
            mirror=self._repo,
            source=source,
            base=self._base,
            local_ref=self._local_ref,
            is_empty=not last and not self.any_snapshot(),
            known_default=last.default_name if last else None,
            known_local_commit=last.local_commit if last else "",
            is_in_a_hurry=is_in_a_hurry,
        )
        try:
            fetched = await fetching.run()
        except BaseException:  # half a download may be what fills the disk
            await uninterrupted(asyncio.to_thread(self._repo.clear_stale_locks))
            raise
        if not fetched:
            return None

        pause = pause_after(time.time() - started_at)
        snapshot = Snapshot(
            base=self._base,
            object_format=last.object_format if last else await self._repo.object_format(),
            default_name=fetched.default_name,
            remote=fetched.remote,
            url=await source.public_url(fetched.remote) if fetched.remote else "",
            local_commit=fetched.local_commit,
            refs=await self._list(TRACKING, "refs/tags/"),
            fetch_failed=fetched.has_failed,
            started_at=started_at,
            pause_seconds=pause if last else 0,  # the first one says nothing about the next
        )
        write_record(self._snapshot_file, snapshot)
        return snapshot

    async def _list(self, *prefixes: str) -> dict[str, str]:
        listing = await self._repo.query(
            "for-each-ref", "--format=%(refname) %(objectname)", *prefixes
        )
        return dict(line.split(" ") for line in listing.split("\n") if line)


def pause_after(seconds: float) -> float:
    """How long to wait before the next fetch, after one that took so many seconds."""
    return min(seconds * PAUSE_FACTOR, _MAX_PAUSE_SECONDS)


def _link_files(original: Path, copy: Path) -> None:
    shutil.copytree(original, copy, copy_function=os.link, dirs_exist_ok=True)


def last_use_of(mirror: Path) -> float:
    used = mirror / _USED
    return (used if used.exists() else mirror).stat().st_mtime
