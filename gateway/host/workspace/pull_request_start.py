"""What must hold before a new checkout starts from a pull request's branch."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.forge.forges import Forges
from gateway.forge.interface import ForgeError, PullState
from gateway.host.errors import HostError
from gateway.host.workspace.git.branches import main_remote
from gateway.host.workspace.git.remote_urls import without_credentials
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.reporter import Reporter
from gateway.model.forge import PullRequestLink


@dataclass(frozen=True)
class PullRequestStart:
    link: PullRequestLink
    branch: str
    forges: Forges

    async def check_remote(self, main: Repo) -> None:
        """Raise `HostError` unless the pull request belongs to the project that is our remote.

        Another project may have a branch of the same name, which must not get our pushes.
        """
        remote = await main_remote(main)
        if not remote:
            raise HostError(f"{self.link.url} cannot be worked on: `{main.root}` has no remote.")
        # As it is written, and as `url.*.insteadOf` rewrites it.
        written = await main.query("config", "--get", f"remote.{remote}.url")
        rewritten = await main.query("remote", "get-url", "--", remote)
        for url in dict.fromkeys((rewritten, written)):
            if await self.forges.project_of(url) == self.link.project:
                return
        raise HostError(
            f"{self.link.url} belongs to {self.link.project.url}, and the remote here is "
            f"`{without_credentials(written)}`. Start a new conversation with `repo:NAME` of the "
            "right repository. If this is the right one, give the bot a login for that server."
        )

    def unreachable(self) -> HostError:
        return HostError(
            f"The branch `{self.branch}` of {self.link.url} could not be fetched. Check the "
            "remote and the bot's credentials with `threadhand doctor`, and try again."
        )

    async def go_without_branch(self, reporter: Reporter) -> None:
        """Deal with a missing branch: a notice if the pull request has ended, else `HostError`."""
        try:
            pull_request = await self.forges.of(self.link.project).get(self.link)
        except ForgeError as error:
            raise HostError(f"The remote has no branch `{self.branch}`. {error}") from None
        if pull_request.state is PullState.OPEN:
            raise HostError(
                f"The remote has no branch `{self.branch}`, so {self.link.url} cannot be worked "
                "on. If it comes from a fork, push that branch to the repository itself."
            )
        reporter.notice(
            f"{self.link.url} is {pull_request.state} and its branch is gone, "
            "so this goes on from the base branch."
        )
