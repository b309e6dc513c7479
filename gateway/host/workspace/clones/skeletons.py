"""What takes the place of the operator's checkout for a repository that is named by its URL.

A skeleton has the remote in its config, and no history: that is in the mirror alone. Its only
files are the base branch's settings for agents, whose deny rules a clone's agent cannot drop.
"""

from __future__ import annotations

import asyncio
import os
from dataclasses import dataclass, replace
from pathlib import Path

from backends.files import write_atomically
from gateway.host.errors import HostError
from gateway.host.layout import DataLayout
from gateway.host.subprocesses import CommandRunner, delete_tree, failure
from gateway.host.workspace.clones.clone import Clone
from gateway.host.workspace.clones.fetching import WHOLE_HISTORY_SECONDS
from gateway.host.workspace.clones.mirror import Mirror
from gateway.host.workspace.clones.plumbing import FETCH, HostRepo, alternates_file, alternates_line
from gateway.host.workspace.clones.source import SKELETON_KEY
from gateway.host.workspace.filling.first_checkout import SKIP_LARGE_FILES
from gateway.host.workspace.filling.room import insist_on_room
from gateway.host.workspace.git.remote_urls import without_credentials
from gateway.host.workspace.git.repo import Repo, as_lines
from gateway.host.workspace.lock import DirectoryLock
from gateway.host.workspace.records import read_record, write_record
from gateway.host.workspace.storage import writing

_RECORD = ".git/skeleton.json"
_AGENT_SETTINGS = ("/.*/", "/.mcp.json")


@dataclass(frozen=True)
class _Record:
    """Written once a skeleton is complete. Its field names are a stored format."""

    url: str
    commit: str = ""  # whose files are checked out


class Skeletons:
    """There is a skeleton for each name and URL. No URL that is given here may hold a secret."""

    def __init__(self, layout: DataLayout) -> None:
        self._layout = layout

    def find(self, name: str, url: str, conversation: str) -> Path:
        """The skeleton's folder, which may not exist yet.

        A conversation that has a clone keeps its skeleton when the repository's URL changes.
        """
        current = self._layout.skeleton(name, url)
        for folder in (current, *self._layout.skeletons_named(name)):
            if self._layout.clone_mark(self._layout.worktree(folder, conversation)).exists():
                return folder
        return current

    async def open(self, folder: Path, url: str, commands: CommandRunner) -> None:
        """Make the skeleton, or give it a changed URL.

        If it needs neither, this starts no program.
        """
        record = _read(folder)
        with writing("the repository's clone"):
            if not record:
                insist_on_room(folder)
                folder.mkdir(parents=True, exist_ok=True)
            os.utime(folder)  # so that it is not pruned under us
            if record and record.url == url:
                return
            with DirectoryLock(folder, exclusive=True) as lock:
                await lock.acquire()
                config = HostRepo.at(folder / ".git", commands)
                if not (record := _read(folder)):
                    await self._create(config, url)
                elif record.url != url:
                    await self._insist_on_same_history(config, record, url)
                    await asyncio.to_thread(config.clear_stale_locks)
                    await config.configure([("remote.origin.url", url)])
                write_record(folder / _RECORD, replace(record or _Record(url), url=url))

    async def show_settings(self, clone: Clone, *, replaces: bool) -> None:
        """Check out the base branch's settings for agents in the clone's skeleton.

        If the skeleton has some already, they are updated only with `replaces`.
        """
        folder = clone.main.root
        commit = clone.snapshot.default.refs[-1]

        def is_due() -> bool:
            record = _read(folder)
            return bool(record and record.commit != commit and (replaces or not record.commit))

        if not is_due():
            return
        with DirectoryLock(folder, exclusive=True) as lock, writing("the repository's settings"):
            await lock.acquire()
            if not is_due() or not (record := _read(folder)):
                return
            config = HostRepo.at(folder / ".git", clone.repo.commands)
            await asyncio.to_thread(config.clear_stale_locks)
            if clone.snapshot.object_format != "sha1":  # which we could not know before
                extension = ("extensions.objectFormat", clone.snapshot.object_format)
                await config.configure([("core.repositoryFormatVersion", "1"), extension])
            write_atomically(alternates_file(config.git_dir), alternates_line(clone.mirror.folder))
            files = Repo(folder, config.git_dir, config.git_dir, config.commands)
            await files.git("read-tree", "--reset", "-u", commit, env=SKIP_LARGE_FILES)
            write_record(folder / _RECORD, replace(record, commit=commit))

    async def _create(self, config: HostRepo, url: str) -> None:
        await delete_tree(config.git_dir)
        await config.create("sha1")
        await config.configure(
            [
                ("core.bare", "false"),
                ("core.sparseCheckout", "true"),
                ("core.sparseCheckoutCone", "false"),
                ("remote.origin.url", url),
                (SKELETON_KEY, "true"),
            ]
        )
        (config.git_dir / "info").mkdir(exist_ok=True)
        (config.git_dir / "info/sparse-checkout").write_bytes(as_lines(_AGENT_SETTINGS))

        folder = config.git_dir.parent
        for other in folder.parent.iterdir():  # the other names of this URL
            record = _read(other)
            if record and record.url == url:
                theirs = self._mirror_of(other, config.commands)
                await self._mirror_of(folder, config.commands).start_from(theirs)

    async def _insist_on_same_history(self, config: HostRepo, record: _Record, url: str) -> None:
        """Raise `HostError` unless the new URL has the same repository, by its first commits.

        A repository may move, but its conversations must not push its code to another one.
        """
        folder = config.git_dir.parent
        mirror = self._mirror_of(folder, config.commands)
        snapshot = mirror.any_snapshot()
        if not snapshot:
            return
        trial = HostRepo.at(config.git_dir / "trial.git", config.commands)
        await delete_tree(trial.git_dir)
        try:
            await trial.create(snapshot.object_format, borrows_from=mirror.folder)
            await trial.configure([("remote.origin.url", url)])
            fetch = (*FETCH, "--no-tags", "origin", "+refs/heads/*:refs/heads/*")
            problem = failure(await trial.unconfined(WHOLE_HISTORY_SECONDS).run(*fetch))
            theirs = await trial.query("rev-list", "--max-parents=0", "--branches")
            ours = await trial.query("rev-list", "--max-parents=0", *snapshot.default.refs)
        finally:
            await delete_tree(trial.git_dir)
        changed = f"The URL of `{folder.name}` has changed to `{without_credentials(url)}`"
        if problem:
            raise HostError(f"{changed}, and `git fetch` failed:\n{config.commands.quote(problem)}")
        if set(ours.split()).isdisjoint(theirs.split()):
            raise HostError(
                f"{changed}, which shares no history with `{without_credentials(record.url)}`. "
                "Start a new conversation, or change it back. This one's files are safe in "
                f"`{self._layout.clones_of(mirror.folder)}`."
            )

    def _mirror_of(self, folder: Path, commands: CommandRunner) -> Mirror:
        return Mirror(self._layout.mirror_for(folder), commands)


def _read(folder: Path) -> _Record | None:
    return read_record(folder / _RECORD, _Record)
