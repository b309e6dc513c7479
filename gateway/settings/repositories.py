"""The repositories that CONFIG_FILE names."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from gateway.model.publishing import Repository
from gateway.settings.config_file import RepositorySection, path_in_config


@dataclass(frozen=True)
class NamedRepository:
    name: str
    section: RepositorySection
    path: Path | None  # None if it has a URL
    real_path: Path | None  # the same, without symbolic links

    @classmethod
    def of(cls, name: str, section: RepositorySection, config_file: Path | None) -> NamedRepository:
        path = path_in_config(config_file, section.path) if section.path else None
        return cls(name, section, path, without_links(path))

    @property
    def repository(self) -> Repository:
        """What a host is told of it."""
        section = self.section
        return Repository(
            name=self.name,
            url=section.url or "",
            base=section.base or "",
            setup=section.setup,
            allow_rules=section.allow_rules,
            deny_rules=section.deny_rules,
            network_allow=section.network_allow,
        )

    def overlaps(self, real_workspace: Path | None) -> bool:
        """Whether either of the two folders lies in the other."""
        own = self.real_path
        if not own or not real_workspace:
            return False
        return own.is_relative_to(real_workspace) or real_workspace.is_relative_to(own)


def without_links(path: Path | None) -> Path | None:
    return Path(os.path.realpath(path)) if path else None


def clashes(repositories: Mapping[str, NamedRepository]) -> Iterator[str]:
    """A problem for each that could not be told from an earlier one."""
    by_name: dict[str, str] = {}
    by_path: dict[Path, str] = {}
    for name, named in repositories.items():
        if (first := by_name.setdefault(name.lower(), name)) != name:
            yield (
                f"repositories.{name}: differs from {first} only in letter case, which does not "
                "count in chat. Rename one."
            )
        if named.real_path and (first := by_path.setdefault(named.real_path, name)) != name:
            yield (
                f"repositories.{name}.path: is the path of {first} too, so either would be a way "
                "round the other's rights. Keep one."
            )
