"""A bare repository for one conversation's branch, on its way to the remote or from there."""

from __future__ import annotations

import asyncio
import shlex
from pathlib import Path

from backends.files import write_atomically
from gateway.host.errors import HostError
from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.branches import FETCH_SECONDS
from gateway.host.workspace.clones.mirror import Mirror, Snapshot
from gateway.host.workspace.clones.plumbing import FETCH, TRACKING, HostRepo, config_variables
from gateway.host.workspace.clones.source import Source
from gateway.host.workspace.git import ONLINE_SECONDS, Repo
from gateway.host.workspace.own_checkout import PUSH_ONE_REF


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
        """Fetch it if the remote has it. Return whether the remote could be asked."""
        online = await source.connect(self.repo, FETCH_SECONDS)
        # A pattern, since a fetch fails on a plain name that the remote lacks.
        refspec = f"+{self._forge_ref}*:{self.pushed_ref}*"
        fetched = await online.repo.run(*FETCH, "--no-tags", "--", remote, refspec, env=online.env)
        return fetched.returncode == 0

    async def take(self, clone: Repo, commit: str) -> None:
        """Fetch the branch. The clone is read inside its sandbox, and each object is checked."""
        upload_pack = ["git", "upload-pack"]
        if confine := clone.commands.confine:
            upload_pack = await asyncio.to_thread(confine, upload_pack, clone.root, ())
        await self.repo.git(
            *FETCH,
            "--no-tags",
            f"--upload-pack={shlex.join(upload_pack)}",
            "--",
            str(clone.root),
            f"+{self._branch_ref}:{self._branch_ref}",
            env=config_variables([("fetch.fsckObjects", "true")]),
        )
        if await self.repo.commit_of(self._branch_ref) != commit:
            raise HostError("The branch changed while it was being published. Send `!pr` again.")

    async def push(self, source: Source, remote: str, commit: str) -> None:
        # With this setting, git notes in `pushed_ref` what it has pushed.
        tracking = (f"remote.{remote}.fetch", f"+{self._branch_ref}:{self.pushed_ref}")
        online = await source.connect(self.repo, ONLINE_SECONDS, tracking)
        refspec = f"{commit}:{self._branch_ref}"
        await online.repo.git(*PUSH_ONE_REF, "--", remote, refspec, env=online.env)
