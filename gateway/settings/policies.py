"""Finds the policy for a channel and a repository."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gateway.model.checkout_names import stands_for
from gateway.settings.config_file import ChannelSection, ConfigFile
from gateway.settings.errors import SettingsError, suggest
from gateway.settings.policy import (
    ChannelPolicy,
    channel_policy,
    in_lost_repository,
    in_repository,
    with_rights_of,
)
from gateway.settings.repositories import NamedRepository, clashes, without_links
from gateway.settings.variables import Variables

ANY_OTHER_CHANNEL = ""  # stands for DMs, terminals, and the channels that CONFIG_FILE does not name

# What a conversation works on: a repository's name, a workspace, or None for the host's default.
_Files = str | Path | None


class Policies:
    """Every channel's policy in every repository.

    Only the constructor reads the disk. It raises `SettingsError` with every problem that it finds.
    """

    def __init__(self, variables: Variables, config: ConfigFile, shared_prompt: str) -> None:
        self._variables = variables
        self._sections = {ANY_OTHER_CHANNEL: ChannelSection(), **config.channels}
        self.repositories = {
            name: NamedRepository.of(name, section, variables.config_file)
            for name, section in config.repositories.items()
        }
        self._names = {name.lower(): name for name in self.repositories}
        self._of_channels: dict[str, ChannelPolicy] = {}
        self._real_workspaces: dict[str, Path | None] = {}  # by channel
        self._served_by_default = Path(os.path.realpath(variables.data_dir / "workspace"))
        self._found: dict[tuple[str, str], ChannelPolicy] = {}
        self._approvers: dict[_Files, list[str]] = defaultdict(list)  # those that channels name

        problems = list(clashes(self.repositories))
        for channel in self._sections:
            try:
                self._add_channel(channel, shared_prompt)
            except SettingsError as error:
                problems.append(f"channels.{channel}.{error}")
        if problems:
            raise SettingsError(*(f"CONFIG_FILE: {problem}" for problem in problems))

    def channels(self) -> Iterator[str]:
        return iter(self._sections)

    def name_of(self, typed: str) -> str | None:
        """A repository's name as CONFIG_FILE spells it."""
        return self._names.get(typed.lower())

    def get(self, channel: str, repository: str | None) -> ChannelPolicy:
        """See `Settings.policy`."""
        if channel not in self._sections:
            channel = ANY_OTHER_CHANNEL
        if repository is None:
            repository = self._sections[channel].repository or ""
        if (channel, repository) not in self._found:
            policy = self._with_approvers_elsewhere(channel, self._combine(channel, repository))
            self._found[channel, repository] = policy
        return self._found[channel, repository]

    def repository_at(self, channel: str, directory: Path) -> str | None:
        """See `Settings.repository_at`."""
        for name, named in self.repositories.items():
            if named.real_path and stands_for(directory, named.real_path):
                return name
        own = self._real_workspaces.get(channel, self._real_workspaces[ANY_OTHER_CHANNEL])
        return "" if stands_for(directory, own or self._served_by_default) else None

    def _add_channel(self, channel: str, shared_prompt: str) -> None:
        section = self._sections[channel]
        default = section.repository or ""
        if default and not self.name_of(default):
            advice = suggest(default, self.repositories) if self.repositories else "Add it there."
            raise SettingsError(f"repository: {default!r} is not under repositories. {advice}")
        own = channel_policy(self._variables, section, shared_prompt)
        self._of_channels[channel] = own
        self._real_workspaces[channel] = without_links(own.workspace)

        policy = self._combine(channel, default)
        if policy.problem and section.allowed_backends:
            raise SettingsError(f"allowed_backends: {policy.problem}")
        named = [name for name in section.approvers or () if name != "*"]
        self._approvers[self._files_of(channel, policy)] += named

    def _combine(self, channel: str, repository: str) -> ChannelPolicy:
        """The channel's policy in the named repository, or in its workspace if the name is empty.

        A workspace that overlaps a repository's folder is held to that repository's rights.
        """
        policy = self._of_channels[channel]
        section = self._sections[channel]
        if repository:
            name = self.name_of(repository)
            if not name:
                return in_lost_repository(policy, repository)
            return in_repository(policy, self._variables, section, self.repositories[name])

        workspace = self._real_workspaces[channel]
        reached = [named for named in self.repositories.values() if named.overlaps(workspace)]
        for named in reached:
            if named.real_path == workspace:
                return in_repository(policy, self._variables, section, named)
        for named in reached:
            policy = with_rights_of(policy, named)
        return policy

    def _with_approvers_elsewhere(self, channel: str, policy: ChannelPolicy) -> ChannelPolicy:
        """Adds the approvers of the channels that work on the same files by default.

        Otherwise a request from another channel would get around those approvers.
        """
        section = self._sections[channel]
        files = self._files_of(channel, policy)
        own_files = self._files_of(channel, self._combine(channel, section.repository or ""))
        if section.approvers and files == own_files:
            return policy
        if any(each.approvers for each in policy.people):
            return policy
        elsewhere = self._approvers.get(files, ())
        return replace(policy, approvers_elsewhere=tuple(dict.fromkeys(elsewhere)))

    def _files_of(self, channel: str, policy: ChannelPolicy) -> _Files:
        return policy.repository_name or self._real_workspaces[channel]
