"""What the variables and CONFIG_FILE mean together, for a channel or a backend."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import Field

from backends.types import Access, BackendAdapterConfig, BackendName, Capabilities
from gateway.model.runner import Constraints, Tier
from gateway.settings.config_file import (
    BackendSection,
    ChannelSection,
    ConfigFile,
    ModelTier,
    Price,
    read_config_file,
)
from gateway.settings.env_file import read_env_file, read_text
from gateway.settings.types import SettingsError, absolute
from gateway.settings.variables import Variables

_CHAT_TOKENS = ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "DISCORD_BOT_TOKEN")
_OWN_SECRETS = (*_CHAT_TOKENS, "TEMPORAL_API_KEY")
_VENDOR = ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL")
_SECRET_NAME = re.compile(r"(?:(?:^|_)(?:KEY|PASS|PAT)|APIKEY|TOKEN|SECRET|PASSWORD|PASSWD)$", re.I)
_URL_PASSWORD = re.compile(r"://[^/@:\s]*:([^/@\s]+)@")


@dataclass(frozen=True, kw_only=True)
class ChannelPolicy:
    workspace: Path | None  # None: the host's default
    backend: str
    allowed_backends: tuple[str, ...]
    fallbacks: tuple[str, ...]
    access: Access
    constraints: Constraints
    check_command: str
    system_prompt: str
    approvers: tuple[str, ...]  # empty: the allowed users
    budget_daily_usd: float | None  # the channel's own, beside the install's


class Settings(Variables):
    env_file: Path | None = None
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
        return bool(self._values(*_CHAT_TOKENS))

    def secrets(self) -> list[str]:
        named = [*self.environ.items(), *self._values(*_OWN_SECRETS, *_VENDOR).items()]
        found = [value.strip() for name, value in named if _SECRET_NAME.search(name)]
        found += [password for _, value in named for password in _URL_PASSWORD.findall(value)]
        return sorted(set(filter(None, found)))

    def private_paths(self) -> list[Path]:
        """What no agent may read or change."""
        sides = [Path(f"{self.database}{end}") for end in ("", "-wal", "-shm", "-journal")]
        copies = sorted(self.data_dir.glob("threadhand*.db*"))
        paths = [self.env_file, self.config_file, *sides, *copies]
        return list(dict.fromkeys(filter(None, paths)))

    def policy(self, channel_id: str = "") -> ChannelPolicy:
        return self._policies.get(channel_id) or self._policies[""]

    def policies(self) -> dict[str, ChannelPolicy]:
        return dict(self._policies)

    def backend_config(self, name: str) -> BackendAdapterConfig:
        main = name == self.agent_backend
        section = self._backend(name)
        command = section.command
        if name == BackendName.CURSOR and command == "cursor":
            command = None  # that is the editor; the backend finds the agent's own binary
        cli_path = (self.backend_cli_path if main else None) or command
        if cli_path and "/" in cli_path:
            cli_path = str(absolute(Path(cli_path)))  # agents start in other directories
        environ = self.environ | self._values(*_VENDOR)
        return BackendAdapterConfig(
            cli_path=None if name == BackendName.ACP else cli_path,
            mode=self.backend_mode,
            model=(self.backend_model if main else None) or section.tiers.default.model,
            effort=self.backend_effort if main else None,
            permission_mode=self.backend_permission_mode if main else None,
            allowed_tools=self.allowed_tools,
            max_turns=self.backend_max_turns,
            timeout_ms=self.query_timeout_ms,
            env={key: value for key, value in environ.items() if key.upper() not in _OWN_SECRETS},
            pass_env=self.agent_env,
            state_dir=self.data_dir / "agents",
            acp_command=self.acp_command or (command if name == BackendName.ACP else None),
            mcp_tools=self.acp_mcp_tools,
            context_tokens=self.backend_context_tokens,
            max_warm=self.max_warm_agents,
            idle_seconds=self.agent_idle_seconds,
        )

    def tier_model(self, name: str, tier: Tier, capabilities: Capabilities) -> str | None:
        """None leaves the choice to the backend's configuration."""
        if tier == "default" and name == self.agent_backend and self.backend_model:
            return self.backend_model
        chosen: ModelTier = getattr(self._backend(name).tiers, tier)
        hinted = {"cheap": capabilities.cheap_model, "strong": capabilities.strong_model}
        return chosen.model or hinted.get(chosen.hint or "")

    def price(self, name: str, model: str | None) -> Price | None:
        prices = self._backend(name).prices
        return prices.get(model or "") or prices.get("default")

    def serve_problems(self) -> list[str]:
        """What stops `serve`, though `chat` and `ask` can work."""
        problems = []
        if not self._values(*_CHAT_TOKENS):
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

    def workspace_problems(self) -> list[str]:
        """Workspaces in which an agent would find the database or the chat tokens."""
        private = {self.database: "the database"}
        if self.env_file and set(read_env_file(self.env_file, {}).values) & set(_CHAT_TOKENS):
            private[self.env_file] = "the env file with the chat tokens"
        return [
            f"{label}: {workspace} contains {what}, {path}, where agents could read it. "
            "Move one out of the other."
            for label, workspace in self.workspaces().items()
            for path, what in private.items()
            if any(
                place.is_relative_to(os.path.realpath(workspace))
                for place in (Path(os.path.realpath(path)), path.parent.resolve())
            )
        ]

    def workspaces(self) -> dict[str, Path]:
        """Each workspace that is set, by the variable or key that sets it."""
        found = {"WORKSPACE_DIR": self.workspace_dir} if self.workspace_dir else {}
        for channel, section in self._config.channels.items():
            if section.workspace:
                found[f"channels.{channel}.workspace"] = self._beside_config(section.workspace)
        return found

    def _values(self, *names: str) -> dict[str, str]:
        return {name: value for name in names if (value := getattr(self, name.lower()))}

    def _backend(self, name: str) -> BackendSection:
        return self._config.backends.get(name) or BackendSection()

    def _beside_config(self, path: Path) -> Path:
        assert self.config_file
        return absolute(self.config_file.parent / os.path.expanduser(path))

    @cached_property
    def _config(self) -> ConfigFile:
        try:
            return read_config_file(self.config_file) if self.config_file else ConfigFile()
        except SettingsError as error:
            raise SettingsError(*(f"CONFIG_FILE: {what}" for what in error.problems)) from None

    @cached_property
    def _policies(self) -> dict[str, ChannelPolicy]:
        policies, problems = {}, []
        for channel, section in {"": ChannelSection(), **self._config.channels}.items():
            try:
                policies[channel] = self._policy(section)
            except SettingsError as error:
                problems.append(f"CONFIG_FILE: channels.{channel}.{error}")
        if problems:
            raise SettingsError(*problems)
        return policies

    @cached_property
    def _system_prompt(self) -> str:
        return read_text(self.system_prompt_file).strip() if self.system_prompt_file else ""

    def _policy(self, section: ChannelSection) -> ChannelPolicy:
        backend = section.backend or self.agent_backend
        if section.allowed_backends and backend not in section.allowed_backends:
            raise SettingsError(f"allowed_backends: lacks {backend}, the channel's own backend.")
        fallbacks = self.backend_fallbacks if section.fallbacks is None else section.fallbacks
        allowed = section.allowed_backends or self.allowed_backends or fallbacks
        if barred := [name for name in section.fallbacks or () if name not in allowed]:
            raise SettingsError(f"fallbacks: {barred[0]} is not among the allowed backends.")
        prompts = [self._system_prompt, section.system_prompt or ""]
        if section.system_prompt_file:
            try:
                prompts.append(read_text(self._beside_config(section.system_prompt_file)))
            except SettingsError as error:
                raise SettingsError(f"system_prompt_file: {error}") from None
        contract = section.contract
        files, size = contract.max_changed_files, contract.max_diff_bytes
        return ChannelPolicy(
            workspace=(
                self._beside_config(section.workspace) if section.workspace else self.workspace_dir
            ),
            backend=backend,
            allowed_backends=tuple(dict.fromkeys((backend, *allowed))),
            fallbacks=tuple(name for name in fallbacks if name in allowed and name != backend),
            access=section.access or self.agent_access,
            constraints=Constraints(
                allowed_globs=contract.allowed_globs or self.allowed_globs,
                forbidden_globs=(*self.forbidden_globs, *contract.forbidden_globs),
                max_changed_files=self.max_changed_files if files is None else files,
                max_diff_bytes=self.max_diff_bytes if size is None else size,
            ),
            check_command=(
                self.check_command if contract.check_command is None else contract.check_command
            ),
            system_prompt="\n\n".join(filter(None, map(str.strip, prompts))),
            approvers=section.approvers or self.approvers,
            budget_daily_usd=section.budget,
        )
