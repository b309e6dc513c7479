"""Where Claude Code keeps its state, and which variables it is given."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from backends.cli.records import json_record
from backends.errors import BAD_JSON_ERRORS
from backends.user_folders import home

OWN_VARIABLES = (
    "ANTHROPIC_*",
    "API_TIMEOUT_MS",
    "BASH_DEFAULT_TIMEOUT_MS",
    "BASH_MAX_OUTPUT_LENGTH",
    "BASH_MAX_TIMEOUT_MS",
    "CLAUDE_*",
    "DISABLE_*",
    "ENABLE_PROMPT_CACHING_*",
    "ENABLE_TOOL_SEARCH",
    "IS_SANDBOX",
    "MAX_MCP_OUTPUT_TOKENS",
    "MAX_THINKING_TOKENS",
    "MCP_*",
    "OTEL_*",
)
_GOOGLE_VARIABLES = (
    "CLOUD_ML_REGION",
    "CLOUDSDK_CONFIG",
    "GCLOUD_PROJECT",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CLOUD_QUOTA_PROJECT",
    "VERTEX_*",
)
# The commands that it runs inherit its variables, so it gets a cloud's only while it uses that.
_VARIABLES_BY_CLOUD = {
    "BEDROCK": ("AWS_*",),
    "ANTHROPIC_AWS": ("AWS_*",),
    "MANTLE": ("AWS_*",),
    "FOUNDRY": ("AZURE_*",),
    "VERTEX": _GOOGLE_VARIABLES,
    "ANTHROPIC_GOOGLE_CLOUD": _GOOGLE_VARIABLES,
}
_OFF = ("", "0", "false", "no", "off")  # the values of a cloud's switch that mean no


def config_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or home(env) / ".claude")


def global_config_file(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or home(env)) / ".claude.json"


def login_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_SECURESTORAGE_CONFIG_DIR") or config_folder(env))


def state_paths(env: Mapping[str, str]) -> list[Path]:
    if env.get("CLAUDE_CONFIG_DIR"):
        return [config_folder(env)]
    return [config_folder(env), home(env) / ".claude.json"]


def uses_cloud(variables: Mapping[str, object], cloud: str) -> bool:
    """Whether the switch for that cloud, such as CLAUDE_CODE_USE_BEDROCK, is on."""
    return str(variables.get(f"CLAUDE_CODE_USE_{cloud}") or "").lower() not in _OFF


def cloud_variables(env: Mapping[str, str]) -> list[str]:
    """The variables of each cloud that the environment or the user's own settings switch on."""
    switches: dict[str, object] = dict(env)
    with suppress(OSError, *BAD_JSON_ERRORS):  # Claude Code itself reports a broken file
        settings = json_record((config_folder(env) / "settings.json").read_bytes()) or {}
        switches.update(settings["env"])
    names: list[str] = []
    for cloud, variables in _VARIABLES_BY_CLOUD.items():
        if uses_cloud(switches, cloud):
            names += variables
    return names
