"""What the variables and CONFIG_FILE mean together, for a channel or a backend."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pydantic import Field

from backends.process.environment import OUR_SECRETS, names_a_secret
from backends.types import Access, BackendAdapterConfig, BackendName, Capabilities
from gateway.model.publishing import Repository
from gateway.model.runner import Tier
from gateway.model.turn import Turn
from gateway.settings.config_file import (
    BackendSection,
    ConfigFile,
    ConfigReading,
    ModelTier,
    Price,
    path_in_config,
    read_config_file,
)
from gateway.settings.env_file import read_env_file
from gateway.settings.errors import SettingsError
from gateway.settings.git_names import secrets_in
from gateway.settings.policies import ANY_OTHER_CHANNEL, Policies
from gateway.settings.policy import ChannelPolicy
from gateway.settings.schedules import ScheduleSection
from gateway.settings.servers.definitions import ServerDefinition
from gateway.settings.servers.file import ServerFile, read_server_file
from gateway.settings.servers.withheld import withheld_variables
from gateway.settings.text_files import read_text
from gateway.settings.types import absolute
from gateway.settings.variables import Variables
from gateway.settings.watch import WatchSection

_CHAT_TOKENS = ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "DISCORD_BOT_TOKEN")
_VENDOR_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL")
_URL_PASSWORD = re.compile(r"://[^/@:\s]*:([^/@\s]+)@")
_SQLITE_SUFFIXES = ("", "-wal", "-shm", "-journal")


class Settings(Variables):
    """The variables, and what follows from them. The files that they name are read on first use."""

    env_file: Path | None = None
    # Every variable, ours or not, from the environment and the env file together.
    environ: dict[str, str] = Field(default_factory=lambda: dict(os.environ), repr=False)
    warnings: tuple[str, ...] = ()

    @property
    def database(self) -> Path:
        return self.data_dir / "threadhand.db"

    @property
    def backend_was_set(self) -> bool:
        return "agent_backend" in self.model_fields_set

    @property
    def has_chat_token(self) -> bool:
        return bool(self._values_of(_CHAT_TOKENS))

    @property
    def has_workers(self) -> bool:
        """Whether agents run on Temporal workers, and not in the hub's own process."""
        return bool(self.temporal_address)

    @property
    def may_have_sandbox(self) -> bool:
        """Workers set up their own sandboxes, so with workers the hub cannot rule one out."""
        return self.sandbox != "off" or self.has_workers

    def secrets(self) -> list[str]:
        """The values to mask: those named as secrets, the passwords in URLs, and the servers'."""
        own_values = self._values_of(OUR_SECRETS + _VENDOR_VARIABLES)
        found = set(self.server_file.secrets)
        for name, value in [*self.environ.items(), *own_values.items()]:
            if names_a_secret(name) and value.strip():
                found.add(value.strip())
            found.update(_URL_PASSWORD.findall(value))
        with suppress(SettingsError):  # the problems of a file that cannot be used quote no URL
            for section in self._config.repositories.values():
                found |= secrets_in(section.url or "")
        return sorted(found)

    def private_paths(self) -> list[Path]:
        """The files that no agent may read or change."""
        paths = [path for path in (self.env_file, self.config_file, self.mcp_config_file) if path]
        paths += [Path(f"{self.database}{suffix}") for suffix in _SQLITE_SUFFIXES]
        paths += sorted(self.data_dir.glob("threadhand*.db*"))  # the database's backups too
        return list(dict.fromkeys(paths))

    def policy(
        self, channel_id: str = ANY_OTHER_CHANNEL, repository: str | None = None
    ) -> ChannelPolicy:
        """`repository` is a name, None for the channel's default, or empty for its workspace.

        A workspace that is a repository's path counts as that repository.
        """
        return self._policies.get(channel_id, repository)

    def policy_of(self, turn: Turn) -> ChannelPolicy:
        return self.policy(turn.place.channel, turn.repository)

    def policies(self) -> dict[str, ChannelPolicy]:
        """By channel id, in its default repository. Every other channel's is under the empty id."""
        return {channel: self.policy(channel) for channel in self._policies.channels()}

    def repositories(self) -> dict[str, ChannelPolicy]:
        """By name, as each holds in a DM. Its `workspace` is its path, or None if it has a URL."""
        return {name: self.policy(repository=name) for name in self._policies.repositories}

    def named_people(self) -> set[str]:
        """Every person and group that a variable or CONFIG_FILE gives a right to."""
        named = {*self.allowed_users, *self.approvers, *self.admins}
        with suppress(SettingsError):  # a file that cannot be used gives no rights
            for channel in self._config.channels.values():
                named.update(channel.approvers or ())
            for repository in self._config.repositories.values():
                named.update(repository.users or (), repository.approvers or ())
            named.update(watch.run_as for watch in self.watches().values())
            named.update(schedule.run_as for schedule in self.schedules().values())
        return named

    def watches(self) -> dict[str, WatchSection]:
        """By channel id."""
        sections = self._config.channels.items()
        return {channel: section.watch for channel, section in sections if section.watch}

    def schedules(self) -> dict[str, ScheduleSection]:
        """Those of CONFIG_FILE, by name."""
        return self._config.schedules

    def servers(self) -> dict[str, ServerDefinition]:
        """Those of MCP_CONFIG_FILE, by name. Raises `SettingsError` if it has a problem."""
        if self.server_file.problems:
            raise SettingsError(*self.server_file.problems)
        return self.server_file.servers

    def repository_named(self, typed: str) -> str | None:
        """Its name as CONFIG_FILE spells it. Letter case does not count."""
        return self._policies.name_of(typed)

    def repository_at(self, channel_id: str, directory: Path) -> str | None:
        """The repository that a conversation's directory belongs to, going by its path.

        Empty if it belongs to the channel's plain workspace, and None if to neither.
        """
        return self._policies.repository_at(channel_id, directory)

    def in_repository(self, repository: Repository | None) -> Settings:
        """For a run on a host: these settings, with the repository's rules and hosts added."""
        if not repository:
            return self
        return self.model_copy(
            update={
                "allow_rules": (*self.allow_rules, *repository.allow_rules),
                "deny_rules": (*self.deny_rules, *repository.deny_rules),
                "network_allow": (*self.network_allow, *repository.network_allow),
            }
        )

    def backends_of_all_channels(self) -> tuple[str, ...]:
        """Every backend that some channel may use, in any repository, once each."""
        names: list[str] = []
        for channel in self._policies.channels():
            names += self.policy(channel).allowed_backends
            names += self.policy(channel, repository="").allowed_backends
        for policy in self.repositories().values():
            names += policy.allowed_backends
        return tuple(dict.fromkeys(names))

    def backend_config(self, name: str) -> BackendAdapterConfig:
        """The variables for a model, an effort and a permission mode are the main backend's."""
        is_main = name == self.agent_backend
        section = self._backend_section(name)
        main_model = self.backend_model if is_main else None
        acp_section_command = section.command if name == BackendName.ACP else None
        return BackendAdapterConfig(
            cli_path=self._cli_path(name),
            mode=self.backend_mode,
            model=main_model or section.tiers.default.model,
            effort=self.backend_effort if is_main else None,
            permission_mode=self.backend_permission_mode if is_main else None,
            allowed_tools=self.allowed_tools,
            max_turns=self.backend_max_turns,
            timeout_ms=self.query_timeout_ms,
            env=self._environ_for_backends(),
            pass_env=self.agent_env,
            state_dir=self.data_dir / "agents",
            acp_command=self.acp_command or acp_section_command,
            mcp_tools=self.acp_mcp_tools,
            context_tokens=self.backend_context_tokens,
            max_warm=self.max_warm_agents,
            idle_seconds=self.agent_idle_seconds,
        )

    def tier_model(self, name: str, tier: Tier, capabilities: Capabilities) -> str | None:
        """The model for a backend's tier. None leaves the choice to the backend's configuration."""
        if tier == "default" and name == self.agent_backend and self.backend_model:
            return self.backend_model
        configured: ModelTier = getattr(self._backend_section(name).tiers, tier)
        if configured.model:
            return configured.model
        if configured.hint == "cheap":
            return capabilities.cheap_model
        if configured.hint == "strong":
            return capabilities.strong_model
        return None

    def price(self, name: str, model: str | None) -> Price | None:
        prices = self._backend_section(name).prices
        return prices.get(model or "") or prices.get("default")

    def serve_problems(self) -> list[str]:
        """What stops `serve`, though `chat` and `ask` can work."""
        problems = []
        if not self.has_chat_token:
            problems.append(
                "No chat token: set SLACK_BOT_TOKEN and SLACK_APP_TOKEN, or DISCORD_BOT_TOKEN. "
                "`threadhand init` explains how to get them."
            )
        if self.slack_bot_token and not self.slack_app_token:
            problems.append("SLACK_APP_TOKEN: Slack also needs the app-level token (xapp-…).")
        if self.slack_app_token and not self.slack_bot_token:
            problems.append("SLACK_BOT_TOKEN: Slack also needs the bot token (xoxb-…).")
        if not self.allowed_users:
            problems.append(
                "ALLOWED_USERS: is empty, so nobody would be answered. "
                "List user, group or role ids, or * for every member."
            )
        return problems + self.workspace_problems()

    def sandbox_problems(self) -> list[str]:
        """What stops agents from running on this machine: settings that only a sandbox can keep."""
        if self.sandbox != "off":
            return []
        needs_sandbox = "needs a sandbox. Set SANDBOX=bubblewrap"
        problems = []
        if self.agent_access is Access.AUTO:
            problems.append(f"AGENT_ACCESS: auto {needs_sandbox}, or choose ask.")
        for channel, section in self._config.channels.items():
            if section.access is Access.AUTO:
                key = f"CONFIG_FILE: channels.{channel}.access"
                problems.append(f"{key}: auto {needs_sandbox}, or choose ask.")
        reaches_any_host = "Without one, any host is reached."
        for name, repository in self._config.repositories.items():
            key = f"CONFIG_FILE: repositories.{name}"
            if repository.access is Access.AUTO:
                problems.append(f"{key}.access: auto {needs_sandbox}, or choose ask.")
            if repository.network_allow:
                problems.append(f"{key}.network_allow: {needs_sandbox}. {reaches_any_host}")
        if self.network_allow:
            problems.append(f"NETWORK_ALLOW: {needs_sandbox}. {reaches_any_host}")
        return problems

    def workspace_problems(self) -> list[str]:
        """A problem for each workspace in which an agent would find the database or the tokens."""
        private_files = {self.database: "the database"}
        if self.env_file and _holds_chat_token(self.env_file):
            private_files[self.env_file] = "the env file with the chat tokens"
        if self.mcp_config_file and self.server_file.has_written_secrets:
            private_files[self.mcp_config_file] = "MCP_CONFIG_FILE with secrets written in it"
        problems = []
        for label, workspace in self.workspaces().items():
            for path, description in private_files.items():
                if _contains(workspace, path):
                    problems.append(
                        f"{label}: {workspace} contains {description}, {path}, "
                        "where agents could read it. Move one out of the other."
                    )
        return problems

    def workspaces(self) -> dict[str, Path]:
        """Each workspace that is set, by the variable or key that sets it."""
        found = {"WORKSPACE_DIR": self.workspace_dir} if self.workspace_dir else {}
        for channel, section in self._config.channels.items():
            if section.workspace:
                key = f"channels.{channel}.workspace"
                found[key] = path_in_config(self.config_file, section.workspace)
        for name, repository in self._config.repositories.items():
            if repository.path:
                key = f"repositories.{name}.path"
                found[key] = path_in_config(self.config_file, repository.path)
        return found

    def workspaces_holding(self, file: Path) -> list[str]:
        """The variables or keys that set them."""
        return [label for label, folder in self.workspaces().items() if _contains(folder, file)]

    def _values_of(self, names: tuple[str, ...]) -> dict[str, str]:
        """Those of the named variables that are set."""
        values = {name: getattr(self, name.lower()) for name in names}
        return {name: value for name, value in values.items() if value}

    def _backend_section(self, name: str) -> BackendSection:
        return self._config.backends.get(name) or BackendSection()

    def _cli_path(self, name: str) -> str | None:
        if name == BackendName.ACP:
            return None  # its command is a whole command line
        path = self._backend_section(name).command
        if name == BackendName.CURSOR and path == "cursor":
            path = None  # that is the editor; the backend finds the agent's own binary
        if name == self.agent_backend and self.backend_cli_path:
            path = self.backend_cli_path
        if path and "/" in path:
            return str(absolute(Path(path)))  # agents start in other directories
        return path

    def _environ_for_backends(self) -> dict[str, str]:
        environ = self.environ | self._values_of(_VENDOR_VARIABLES)
        of_servers = withheld_variables(self.server_file.secret_variables, self.agent_env)
        return {
            name: value
            for name, value in environ.items()
            if name.upper() not in OUR_SECRETS and name not in of_servers
        }

    @property
    def _config(self) -> ConfigFile:
        return self.config_reading.config

    @cached_property
    def config_reading(self) -> ConfigReading:
        if not self.config_file:
            return ConfigReading()
        try:
            return read_config_file(self.config_file)
        except SettingsError as error:
            problems = [f"CONFIG_FILE: {problem}" for problem in error.problems]
            raise SettingsError(*problems) from None

    @cached_property
    def server_file(self) -> ServerFile:
        if not self.mcp_config_file:
            return ServerFile()
        return read_server_file(self.mcp_config_file, self.environ)

    @cached_property
    def _policies(self) -> Policies:
        return Policies(self, self._config, self._system_prompt)

    @cached_property
    def _system_prompt(self) -> str:
        return read_text(self.system_prompt_file).strip() if self.system_prompt_file else ""


def _holds_chat_token(env_file: Path) -> bool:
    values = read_env_file(env_file, {}).values
    return any(name in values for name in _CHAT_TOKENS)


def _contains(workspace: Path, file: Path) -> bool:
    """For a symbolic link, both the link and the file that it points to count."""
    real_workspace = os.path.realpath(workspace)
    target = Path(os.path.realpath(file))
    folder = file.parent.resolve()
    return target.is_relative_to(real_workspace) or folder.is_relative_to(real_workspace)
