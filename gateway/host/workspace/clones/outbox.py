"""A bare repository for one conversation's branch, on its way to the remote or from there."""

from __future__ import annotations

import asyncio
import shlex
from pathlib import Path

from backends.files import write_atomically
from gateway.host.errors import HostError
from gateway.host.subprocesses import MAX_OUTPUT_BYTES, CommandRunner
from gateway.host.workspace.clones.mirror import Mirror, Snapshot
from gateway.host.workspace.clones.plumbing import FETCH, TRACKING, HostRepo
from gateway.host.workspace.clones.source import Source
from gateway.host.workspace.git.branches import FETCH_SECONDS
from gateway.host.workspace.git.config import config_variables
from gateway.host.workspace.git.repo import Repo, as_lines


class Outbox:
    """No sandbox shows it, so other conversations cannot read it and its own cannot write it."""

    def __init__(
        self, folder: Path, mirror: Mirror, branch: str, forge_branch: str, commands: CommandRunner
    ) -> None:
        self.repo = HostRepo.at(folder, commands)
        self._mirror = mirror
        self._branch_ref = f"refs/heads/{branch}"
        self._forge_ref = f"refs/heads/{forge_branch or branch}"
        self.pushed_ref = f"{TRACKING}{branch}"  # whatever the forge calls the branch

    async def prepare(self, snapshot: Snapshot) -> None:
        """Make it, or mend it after a kill. No other run may be using it."""
        await asyncio.to_thread(self.repo.clear_stale_locks)
        await self.repo.create(snapshot.object_format, borrows_from=self._mirror.folder)
        if shallow := self._mirror.shallow_commits():
            write_atomically(self.repo.git_dir / "shallow", shallow)

    async def pushed_commit(self) -> str:
        return await self.repo.commit_of(self.pushed_ref) if self.repo.git_dir.exists() else ""

    async def fetch_pushed_branch(self, source: Source, remote: str) -> bool:
        """Fetch the conversation's branch if it was pushed. Return whether the remote answered."""
        online = await source.connect(self.repo, FETCH_SECONDS)
        # A pattern, since a fetch fails on a plain name that the remote lacks.
        refspec = f"+{self._forge_ref}*:{self.pushed_ref}*"
        fetched = await online.repo.run(*FETCH, "--no-tags", "--", remote, refspec, env=online.env)
        return fetched.returncode == 0

    async def take(self, clone: Repo, commit: str) -> None:
        """Fetch the clone's HEAD.

        The clone is read inside its sandbox, and each object is checked.
        """
        upload_pack = ["git", "upload-pack"]
        if confine := clone.commands.confine:
            upload_pack = await asyncio.to_thread(confine, upload_pack, clone.root, ())
        await self.repo.git(
            *FETCH,
            "--no-tags",
            f"--upload-pack={shlex.join(upload_pack)}",
            "--",
            str(clone.root),
            f"+HEAD:{self._branch_ref}",
            env=config_variables([("fetch.fsckObjects", "true")]),
        )
        if await self.repo.commit_of(self._branch_ref) != commit:
            raise HostError("The branch changed while it was being published. Send `!pr` again.")

    async def hand_over(self, commit: str, target: Repo) -> None:
        """Copy a commit into a sandbox, through a pipe, if we have it and `target` lacks it."""
        revision = f"{commit}^{{commit}}"
        if await target.commit_of(revision) or not await self.repo.commit_of(revision):
            return
        options = ("--quiet", "--revs", "--local", "--stdout")  # it has the mirror's objects
        pack = await self.repo.git("pack-objects", *options, stdin=as_lines([commit]))
        if len(pack) >= MAX_OUTPUT_BYTES:
            raise HostError(
                f"The remote's branch has more than {MAX_OUTPUT_BYTES // 2**20} MiB of commits of "
                "its own, which is too much to take in. Start a `!task` from its pull request."
            )
        await target.git("index-pack", "--stdin", stdin=pack)
