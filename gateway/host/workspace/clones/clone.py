"""One conversation's clone, as jobs use it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from gateway.host.errors import HostError
from gateway.host.layout import DataLayout
from gateway.host.workspace.clones.mirror import Mirror, Snapshot
from gateway.host.workspace.clones.outbox import Outbox
from gateway.host.workspace.clones.plumbing import TRACKING
from gateway.host.workspace.clones.source import Source
from gateway.host.workspace.clones.view import View
from gateway.host.workspace.git.branches import DefaultBranch
from gateway.host.workspace.git.repo import ONLINE_SECONDS, Connection, Repo
from gateway.host.workspace.own_checkout import branch_of


@dataclass(frozen=True)
class CloneRepo(Repo):
    """A clone's repository. Its `.git` belongs to the agent, so it may be a link, or be gone."""

    @property
    def history_paths(self) -> list[Path]:
        """No paths.

        A sandbox makes the whole clone writable, and would follow a link named here.
        """
        return []

    def unconfined(self, timeout: float = 0) -> Repo:
        raise TypeError("git never runs on a clone outside its sandbox")


class Clone:
    """An `OwnCheckout` with a `.git` of its own.

    The agent can write that `.git`, so where a push goes is taken from the mirror and the
    operator's checkout.
    """

    def __init__(
        self, layout: DataLayout, path: Path, main: Repo, snapshot: Snapshot, forge_branch: str = ""
    ) -> None:
        commands = main.commands
        self.path = path
        self.branch = branch_of(path)
        self.forge_branch = forge_branch  # as in `Publishing.branch`
        self.snapshot = snapshot
        self.main = main.unconfined()
        self.repo = CloneRepo(path, path / ".git", path / ".git", commands)
        self.mirror = Mirror(layout.mirror_of(path), commands, snapshot.base)
        self.host_files = layout.host_files_of(path)
        self.outbox = Outbox(
            self.host_files / "outbox.git", self.mirror, self.branch, forge_branch, commands
        )
        view_dir = self.host_files / "view/git"  # the folder around it is there to be locked
        self.view = View(
            path, view_dir, view_dir, commands, self.repo, self.mirror, snapshot.default.refs
        )

    def insist_on_sandbox(self) -> None:
        """Raise `HostError` if the clone has been used in a sandbox, and there is none now.

        Hooks or config that an agent planted there would otherwise run unconfined.
        """
        mark = self.host_files / "confined"
        if self.repo.commands.confine:
            mark.touch()
        elif mark.exists():
            raise HostError(
                f"An agent has worked in the clone `{self.path}` inside a sandbox, and SANDBOX is "
                "off now. Set SANDBOX=bubblewrap, or start a new conversation. Or check the "
                f"clone's git config and hooks, and then delete `{mark}`."
            )

    async def default_branch(self) -> DefaultBranch:
        return self.snapshot.default

    async def pushed_commit(self, remote: str) -> str:
        return await self.outbox.pushed_commit()

    async def fetch_base(self) -> DefaultBranch:
        if snapshot := await self.mirror.refresh(self.main):
            await self._adopt(snapshot)
        return self.snapshot.default

    async def fetch_base_quickly(self) -> bool:
        """Fetch the base, and return whether that worked.

        A remote that last failed is not asked.
        """
        if self.snapshot.fetch_failed:
            return False
        snapshot = await self.mirror.refresh_quickly(self.main)
        if not snapshot or snapshot.fetch_failed:
            return False
        await self._adopt(snapshot)
        return True

    async def connect(self) -> Connection:
        await self.outbox.prepare(self.snapshot)
        source = await Source.read(self.main)
        return await source.connect(self.outbox.repo, ONLINE_SECONDS)

    async def receive(self, commit: str) -> None:
        for repo in (self.view, self.repo):
            await self.outbox.hand_over(commit, repo)

    async def export(self, commit: str) -> Repo:
        await self.outbox.take(self.repo, commit)
        return self.outbox.repo

    async def note_shared(self, remote: str, forge_branch: str, commit: str) -> None:
        await self.outbox.repo.run("update-ref", self.outbox.pushed_ref, commit)
        await self.repo.run("update-ref", f"{TRACKING}{forge_branch}", commit)  # for the agent

    async def _adopt(self, snapshot: Snapshot) -> None:
        await self.mirror.pin(self.path.name, snapshot.default.refs)
        self.snapshot = snapshot
