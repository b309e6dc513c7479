"""Names for things on a forge: the service that holds a repository and its pull requests."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


class ForgeKind(StrEnum):
    GITHUB = "github"
    GITEA = "gitea"  # Forgejo too


@dataclass(frozen=True)
class Project:
    """A repository as its forge knows it."""

    forge: ForgeKind
    server: str  # where people open it in a browser, with no slash at the end
    path: str  # OWNER/NAME

    @property
    def url(self) -> str:
        return f"{self.server}/{self.path}"


@dataclass(frozen=True)
class PullRequestLink:
    project: Project
    number: int

    @property
    def url(self) -> str:
        folder = "pull" if self.project.forge is ForgeKind.GITHUB else "pulls"
        return f"{self.project.url}/{folder}/{self.number}"
