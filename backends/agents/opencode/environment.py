"""Where OpenCode keeps its state, and which variables it is given."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from backends.cli.spec import home
from backends.process.environment import agent_environment
from backends.types import BackendAdapterConfig

# It serves any vendor's models. Where a key passes, so does the server that it is meant for.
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
# Its commands inherit whatever it has, so a cloud's credentials pass only when it uses that cloud.
_CLOUDS = {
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
_FOLDERS = {"DATA": ".local/share", "STATE": ".local/state", "CACHE": ".cache", "CONFIG": ".config"}


def state_paths(env: Mapping[str, str]) -> list[Path]:
    """It writes to its configuration's folder too, to install its plug-in library."""
    return [_folder(env, kind) for kind in _FOLDERS]


def setup_args(env: Mapping[str, str]) -> list[str]:
    """Two first runs at once both create the database, and one of them fails."""
    if env.get("OPENCODE_DB") or any(_folder(env, "DATA").glob("opencode*.db")):
        return []
    return ["db", "path"]


def config_variables(env: Mapping[str, str]) -> list[str]:
    """What the user's configuration takes from `{env:NAME}`, and the clouds that it names."""
    texts = [env.get("OPENCODE_CONFIG_CONTENT", "")]
    files = [*_folder(env, "CONFIG").glob("opencode.json*")]
    files.append(_folder(env, "STATE") / "model.json")  # the models last chosen in a terminal
    if named := env.get("OPENCODE_CONFIG"):
        files.append(Path(named))
    for path in files:
        with suppress(OSError):
            texts.append(path.read_text(errors="replace"))
    text = "\n".join(texts)
    providers = re.findall(r'"([\w-]+)["/]', text)
    return [*re.findall(r"\{env:(\w+)\}", text), *_cloud_variables(providers)]


def for_model(config: BackendAdapterConfig, model: str | None) -> dict[str, str]:
    """The variables of the cloud that serves a model, such as `amazon-bedrock/nova`."""
    names = _cloud_variables([model or ""])
    return agent_environment(config, names) if names else {}


def _cloud_variables(providers: Sequence[str]) -> list[str]:
    used = [cloud for cloud in _CLOUDS if any(each.startswith(cloud) for each in providers)]
    return [name for cloud in used for name in _CLOUDS[cloud]]


def _folder(env: Mapping[str, str], kind: str) -> Path:
    return Path(env.get(f"XDG_{kind}_HOME") or home(env) / _FOLDERS[kind]) / "opencode"
