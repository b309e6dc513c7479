"""Which forge an address belongs to, and the way to each."""

from __future__ import annotations

from gateway.forge.interface import Forge
from gateway.model.forge import Project, PullRequestLink
from gateway.settings import Settings


class Forges:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def project_of(self, remote_url: str) -> Project | None:
        """None if the remote is on no forge that we can use."""
        raise NotImplementedError

    async def link_at(self, url: str) -> PullRequestLink | None:
        """The pull request that this address, as copied from a browser, belongs to."""
        raise NotImplementedError

    def of(self, project: Project) -> Forge:
        """Raises `ForgeRefused` if the settings no longer name its server."""
        raise NotImplementedError

    async def close(self) -> None:
        pass
