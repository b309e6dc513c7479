"""Which forge an address belongs to, and the way to each."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from backends.process.environment import agent_environment
from gateway.forge.addresses import Address
from gateway.forge.interface import Forge, ForgeRefused
from gateway.model.forge import ForgeKind, Project, PullRequestLink
from gateway.settings import Settings

GH_VARIABLES = ("GH_*", "GITHUB_TOKEN", "GITHUB_ENTERPRISE_TOKEN")

_NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9_.-]+")  # of an owner or a repository
_PULL_REQUEST_PAGE = re.compile(r"pulls?/([1-9][0-9]{0,8})(/.*)?")


@dataclass(frozen=True)
class _Page:
    project: Project
    below: Sequence[str]  # the parts of its path after the project's own


class Forges:
    """Each forge's code is imported at its first use, so that a start does not wait for it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._gitea_server = settings.gitea_url.rstrip("/")
        self._by_server: dict[str, Forge] = {}

    async def project_of(self, remote_url: str) -> Project | None:
        """None if the remote is on no forge that we can use."""
        page = await self._page_at(remote_url)
        return page.project if page and not page.below else None

    async def link_at(self, url: str) -> PullRequestLink | None:
        """The pull request that this address, as copied from a browser, belongs to."""
        page = await self._page_at(url)
        if page and (found := _PULL_REQUEST_PAGE.fullmatch("/".join(page.below))):
            return PullRequestLink(page.project, int(found[1]))
        return None

    def of(self, project: Project) -> Forge:
        """Raises `ForgeRefused` if the settings no longer name its server."""
        if project.server not in self._by_server:
            self._by_server[project.server] = self._connect(project)
        return self._by_server[project.server]

    async def close(self) -> None:
        for forge in self._by_server.values():
            await forge.close()

    def _connect(self, project: Project) -> Forge:
        if project.forge is ForgeKind.GITHUB:
            from gateway.forge.github.forge import GitHubForge

            return GitHubForge(project.server, self._environment)
        if project.server != self._gitea_server:
            raise ForgeRefused(f"Set GITEA_URL to {project.server}, and GITEA_TOKEN beside it.")
        from gateway.forge.gitea.forge import GiteaForge

        return GiteaForge(project.server, self._settings.gitea_token, self._environment)

    async def _page_at(self, url: str) -> _Page | None:
        address = Address.parse(url)
        if not address:
            return None
        gitea = Address.parse(self._gitea_server)
        if gitea and (parts := address.parts_below(gitea)) is not None:
            return _page(ForgeKind.GITEA, self._gitea_server, parts)

        from gateway.forge.github.hosts import github_server

        server = await github_server(address.authority, self._environment)
        return _page(ForgeKind.GITHUB, server, address.parts) if server else None

    @cached_property
    def _environment(self) -> dict[str, str]:
        """The environment for `gh`. Gitea's requests take their proxy from it too."""
        config = self._settings.backend_config(self._settings.agent_backend)
        return agent_environment(config, GH_VARIABLES)


def _page(forge: ForgeKind, server: str, parts: Sequence[str]) -> _Page | None:
    names = parts[:2]
    if len(names) < 2 or not all(_NAME.fullmatch(name) for name in names):
        return None
    # Both forges ignore the case of these names, so one repository must not get two projects.
    return _Page(Project(forge, server, "/".join(names).lower()), parts[2:])
