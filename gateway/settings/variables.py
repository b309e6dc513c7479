"""Every variable, with its type and default. docs/settings.md says what each means."""

from __future__ import annotations

import socket
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from backends.types import Access
from gateway.settings import types as v


class Variables(BaseSettings):
    model_config = SettingsConfigDict(frozen=True, validate_default=False, defer_build=True)

    slack_bot_token: v.Token = ""
    slack_app_token: v.Token = ""
    discord_bot_token: v.Token = ""
    slack_api_url: v.HttpUrl = ""  # these three: empty is the real service
    discord_api_url: v.HttpUrl = ""
    discord_gateway_url: v.SocketUrl = ""
    socket_timeout_seconds: v.Duration = 30

    allowed_users: v.Ids = ()
    allowed_channels: v.Channels = ()
    approvers: v.Ids = ()
    admins: v.Ids = ()
    self_approval: v.Flag = True
    session_scope: Annotated[Literal["channel", "thread"], v.choice("channel", "thread")] = (
        "channel"
    )

    data_dir: v.Location = Field(
        default_factory=lambda: v.absolute(Path("~/.local/state/threadhand"))
    )
    workspace_dir: v.Location | None = None
    worktrees: Annotated[Literal["off", "threads", "all"], v.choice("off", "threads", "all")] = (
        "threads"
    )
    worktree_setup_command: str = ""
    worktree_idle_days: v.Amount = 7
    retention_days: v.Duration = 30
    config_file: v.Location | None = None

    agent_backend: v.Backend = "claude"
    backend_cli_path: str | None = None
    backend_mode: Annotated[Literal["live", "oneshot"], v.choice("live", "oneshot")] = "live"
    backend_model: str | None = None
    backend_effort: str | None = None
    backend_permission_mode: str | None = None
    backend_max_turns: v.Positive = 100
    backend_context_tokens: v.Positive = 128_000
    backend_fallbacks: v.Backends = ()
    allowed_backends: v.Backends = ()
    acp_command: str | None = None
    acp_mcp_tools: v.Flag = False
    anthropic_api_key: v.Token = ""
    anthropic_base_url: v.HttpUrl = ""
    openai_api_key: v.Token = ""
    openai_base_url: v.HttpUrl = ""
    agent_env: v.Names = ()
    system_prompt_file: v.Location | None = None

    agent_access: v.AccessLevel = Access.ASK
    allowed_tools: v.Tools | None = None
    allow_rules: v.RuleList = ()
    deny_rules: v.RuleList = ()
    sandbox: Annotated[Literal["off", "bubblewrap"], v.choice("off", "bubblewrap")] = "off"

    allowed_globs: v.Globs = ()
    forbidden_globs: v.Globs = ()
    max_changed_files: v.Count | None = None
    max_diff_bytes: v.Count | None = None
    check_command: str = ""
    repair_rounds: v.Count = 2

    query_timeout_ms: v.Positive = 1_800_000
    approval_timeout_seconds: v.Duration = 14_400
    max_concurrent_turns: v.Positive = 8
    max_queued_per_user: v.Positive = 500
    max_warm_agents: v.Positive = 8
    agent_idle_seconds: v.Duration = 600
    budget_daily_usd: v.Dollars | None = None
    budget_user_daily_usd: v.Dollars | None = None

    health_port: Annotated[int, Field(ge=1, le=65_535)] | None = None
    health_host: str = "127.0.0.1"
    shutdown_grace_seconds: v.Amount = 8
    log_level: Annotated[
        str, v.choice("debug", "info", "warning", "error", "critical", warn="warning")
    ] = "info"
    log_format: Annotated[Literal["console", "json"], v.choice("console", "json")] | None = None

    temporal_address: str = ""
    temporal_namespace: str = "default"
    temporal_tls: v.Flag = False
    temporal_api_key: v.Token = ""
    temporal_task_queue: str = "threadhand"
    worker_name: str = Field(default_factory=socket.gethostname)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # `load_settings` merges the sources: agents need the same merged environment.
        return (init_settings,)


NAMES = tuple(name.upper() for name in Variables.model_fields)
