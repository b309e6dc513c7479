"""Where OpenCode keeps its state, and which variables it is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from backends.cli.spec import LaunchContext
from backends.process.environment import agent_environment, is_among
from backends.types import BackendAdapterConfig
from backends.user_folders import XDG_DEFAULTS, xdg_home

# It works with any vendor's models. Each key is passed with the address of its server.
OWN_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_BASE_URL",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_REGION",
    "AZURE_API_KEY",
    "AZURE_COGNITIVE_SERVICES_API_KEY",
    "AZURE_COGNITIVE_SERVICES_RESOURCE_NAME",
    "AZURE_RESOURCE_NAME",
    "GEMINI_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "OPENCODE_*",
    "OPENROUTER_API_KEY",
)
# The commands that it runs inherit its variables, so it gets a cloud's only while it uses that.
_VARIABLES_BY_CLOUD = {
    "amazon-bedrock": ("AWS_*",),
    "azure": ("AZURE_*",),
    "google-vertex": (
        "CLOUDSDK_CONFIG",
        "GCLOUD_PROJECT",
        "GCP_PROJECT",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "GOOGLE_CLOUD_*",
        "GOOGLE_VERTEX_*",
        "VERTEX_*",
    ),
}


def state_paths(env: Mapping[str, str]) -> list[Path]:
    """The folders that it writes. That of its configuration is one: it installs a library there."""
    return [xdg_folder(env, kind) for kind in XDG_DEFAULTS]


def setup_args(context: LaunchContext) -> list[str]:
    """The arguments that make it create its database, if it has none yet.

    Two processes that start at once would both create it, and one of them would fail.
    """
    return [] if has_database(context) else ["db", "path"]


def has_database(context: LaunchContext) -> bool:
    data_folder = context.own_folder(xdg_folder(context.env, "DATA"))
    return bool(context.env.get("OPENCODE_DB")) or any(data_folder.glob("opencode*.db"))


def variables_for_model(config: BackendAdapterConfig, model: str | None) -> dict[str, str]:
    """The variables of the cloud that serves a model, such as `amazon-bedrock/nova`."""
    names = cloud_variables([model or ""])
    variables = agent_environment(config, names) if names else {}
    return {name: value for name, value in variables.items() if is_among(name, names)}


def cloud_variables(providers: Sequence[str]) -> list[str]:
    """The variables of each cloud that is among these providers, or serves one of these models."""
    names: list[str] = []
    for cloud, variables in _VARIABLES_BY_CLOUD.items():
        if any(provider.startswith(cloud) for provider in providers):
            names += variables
    return names


def xdg_folder(env: Mapping[str, str], kind: str) -> Path:
    return xdg_home(env, kind) / "opencode"
