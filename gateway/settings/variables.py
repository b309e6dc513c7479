"""Every variable, with its type and default. docs/settings.md says what each means."""

from __future__ import annotations

import socket
from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from backends.types import Access
from gateway.settings import types


class Variables(BaseSettings):
    # Defaults need no validation, and building the validator late shortens start-up.
    model_config = SettingsConfigDict(frozen=True, validate_default=False, defer_build=True)

    slack_bot_token: types.Token = ""
    slack_app_token: types.Token = ""
    discord_bot_token: types.Token = ""
    # An empty URL means the real service.
    slack_api_url: types.HttpUrl = ""
    discord_api_url: types.HttpUrl = ""
    discord_gateway_url: types.SocketUrl = ""
    socket_timeout_seconds: types.Duration = 30

    allowed_users: types.Ids = ()
    allowed_channels: types.Channels = ()
    discord_guilds: types.GuildIds = ()
    approvers: types.Ids = ()
    admins: types.Ids = ()
    self_approval: types.Flag = True
    session_scope: types.SessionScope = "channel"

    data_dir: types.Location = Field(
        default_factory=lambda: types.absolute(Path("~/.local/state/threadhand"))
    )
    workspace_dir: types.Location | None = None
    worktrees: types.WorktreeUse = "threads"
    worktree_setup_command: str = ""
    worktree_idle_days: types.Amount = 7
    max_spares: types.Count = 4
    spare_idle_minutes: types.Duration = 60
    retention_days: types.Duration = 30
    config_file: types.Location | None = None
    mcp_config_file: types.Location | None = None
    timezone: types.TimeZone = "UTC"

    agent_backend: types.Backend = "claude"
    backend_cli_path: str | None = None
    backend_mode: types.BackendMode = "live"
    backend_model: str | None = None
    backend_effort: str | None = None
    backend_permission_mode: str | None = None
    backend_max_turns: types.Positive = 100
    backend_context_tokens: types.Positive = 128_000
    backend_fallbacks: types.Backends = ()
    allowed_backends: types.Backends = ()
    acp_command: str | None = None
    acp_mcp_tools: types.Flag = False
    anthropic_api_key: types.Token = ""
    anthropic_base_url: types.HttpUrl = ""
    openai_api_key: types.Token = ""
    openai_base_url: types.HttpUrl = ""
    agent_env: types.VariableNames = ()
    system_prompt_file: types.Location | None = None

    agent_access: types.AccessLevel = Access.ASK
    allowed_tools: types.Tools | None = None
    allow_rules: types.AllowRules = ()
    deny_rules: types.DenyRules = ()
    sandbox: types.SandboxKind = "off"
    sandbox_read: types.Locations = ()
    sandbox_write: types.Locations = ()
    network_allow: types.Hosts = ()

    allowed_globs: types.Globs = ()
    forbidden_globs: types.Globs = ()
    max_changed_files: types.Count | None = None
    max_diff_bytes: types.Count | None = None
    check_command: str = ""
    repair_rounds: types.Count = 2

    pr_follow: types.Following = "notify"
    pr_poll_seconds: types.Duration = 60
    gitea_url: types.HttpUrl = ""
    gitea_token: types.Token = ""

    query_timeout_ms: types.Positive = 1_800_000
    approval_timeout_seconds: types.Duration = 14_400
    max_concurrent_turns: types.Positive = 8
    max_queued_per_user: types.Positive = 500
    max_warm_agents: types.Positive = 8
    agent_idle_seconds: types.Duration = 600
    budget_daily_usd: types.Dollars | None = None
    budget_user_daily_usd: types.Dollars | None = None

    ops_channel: types.ChannelId | None = None
    health_port: types.Port | None = None
    health_host: str = "127.0.0.1"
    shutdown_grace_seconds: types.Amount = 8
    log_level: types.LogLevel = "info"
    log_format: types.LogFormat | None = None

    temporal_address: str = ""
    temporal_namespace: str = "default"
    temporal_tls: types.Flag = False
    temporal_api_key: types.Token = ""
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
        # Only the arguments count. `load_settings` reads the variables and passes them in,
        # because the library's own sources cannot do what docs/settings.md promises:
        # - Its environment source reads only `os.environ`. `load_settings` can be given another,
        #   and agents need the merged variables, those that are not our settings included.
        # - Its env-file source takes one fixed encoding, skips a line that it cannot parse where
        #   we stop and name it, and fills in `${NAME}` even in single quotes and in commands.
        return (init_settings,)


NAMES = tuple(name.upper() for name in Variables.model_fields)
DEPRECATED_CLI_PATH = "CLAUDE_CLI_PATH"  # the former name of BACKEND_CLI_PATH
