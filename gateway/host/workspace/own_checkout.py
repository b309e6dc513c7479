"""A checkout that belongs to one conversation. Jobs do not know if it is a worktree or a clone."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol

from gateway.host.workspace.git.branches import DefaultBranch
from gateway.host.workspace.git.repo import Connection, Repo
from gateway.host.workspace.reporter import Reporter

BRANCH_PREFIX = "threadhand/"


class OwnCheckout(Protocol):
    @property
    def branch(self) -> str: ...

    @property
    def host_files(self) -> Path:
        """Our folder beside the checkout, out of an agent's reach.

        A worktree's may not exist yet.
        """

    @property
    def repo(self) -> Repo:
        """The checkout as the agent has it, with its index and hooks. Commits are made here."""

    @property
    def view(self) -> Repo:
        """The same files and HEAD, for finding out what has changed."""

    @property
    def main(self) -> Repo:
        """The operator's checkout, which it was made from.

        Git runs on it unconfined. In the conversation's sandbox it would read the agent's own
        config, with that checkout in its reach.
        """

    async def default_branch(self) -> DefaultBranch:
        """The base branch. Its `refs` can be used in `view`, and in what `export` returns."""

    async def pushed_commit(self, remote: str) -> str:
        """The newest commit that the checkout has shared with its branch on the remote, if any.

        Once we have pushed, this holds even if the remote's branch is deleted.
        """

    async def fetch_base(self) -> DefaultBranch:
        """Bring the default branch up to date, if the remote can be reached."""

    async def connect(self) -> Connection:
        """Make the repository that `export` returns ready to fetch and to push."""

    async def receive(self, commit: str) -> None:
        """Give `repo` and `view` a commit that was fetched or pushed through `connect`."""

    async def export(self, commit: str) -> Repo:
        """Return a repository that has this commit, which is HEAD, and that no agent controls."""

    async def note_shared(self, remote: str, forge_branch: str, commit: str) -> None:
        """Move git's remote-tracking ref, to record that the remote's branch has this commit."""


def branch_of(path: Path) -> str:
    return f"{BRANCH_PREFIX}{path.name}"


async def run_setup_command(command: str, repo: Repo, reporter: Reporter) -> None:
    if not command:
        return
    reporter.step("Running the set-up command")
    with reporter.running("the set-up command", command):
        problem = await repo.commands.shell(command, repo.root)
    if problem:
        reporter.notice(
            "The set-up command (WORKTREE_SETUP_COMMAND, or the repository's `setup`) failed:\n"
            f"{repo.commands.quote(problem)}"
        )
