"""The operator's own configuration of OpenCode: where it is, and what it comes to."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from backends.agents.opencode.environment import cloud_variables, xdg_folder
from backends.cli.json_settings import merged, operators_json
from backends.cli.records import Json, json_record
from backends.errors import CallError
from backends.types import ErrorKind
from backends.user_folders import home, path_in_settings

CONTENT_VARIABLE = "OPENCODE_CONFIG_CONTENT"
REFERENCE = re.compile(r"\{(env|file):([^}]+)\}")
_FILE_NAMES = ("config.json", "opencode.json", "opencode.jsonc")


def config_folders(env: Mapping[str, str]) -> list[Path]:
    """The usual folder of configuration, and then any others that exist."""
    others = [home(env) / ".opencode"]
    if named := env.get("OPENCODE_CONFIG_DIR"):
        others.append(Path(named))
    return [xdg_folder(env, "CONFIG"), *filter(Path.is_dir, others)]


def config_files(env: Mapping[str, str]) -> list[Path]:
    """The files of configuration, some of which may not exist. A later one outranks an earlier."""
    usual, *others = config_folders(env)
    files = [usual / name for name in _FILE_NAMES]
    if (named := env.get("OPENCODE_CONFIG")) and Path(named).is_file():
        files.append(Path(named))
    return files + [folder / name for folder in others for name in _FILE_NAMES[1:]]


def config_variables(env: Mapping[str, str]) -> list[str]:
    """The variables that the configuration needs: as `{env:NAME}`, or for its clouds."""
    texts = [env.get(CONTENT_VARIABLE, "")]
    for path in (*config_files(env), chosen_models_file(env)):
        with suppress(OSError):
            texts.append(path.read_text(errors="replace"))
    text = "\n".join(texts)
    referred_to = re.findall(r"\{env:(\w+)\}", text)
    # Any string may name a provider: alone, or before the slash in a model's name.
    providers = re.findall(r'"([\w-]+)["/]', text)
    return referred_to + cloud_variables(providers)


def chosen_models_file(env: Mapping[str, str]) -> Path:
    """Where OpenCode keeps the models that were last chosen in a terminal."""
    return xdg_folder(env, "STATE") / "model.json"


def inherited_content(env: Mapping[str, str]) -> Json:
    config = json_record(env.get(CONTENT_VARIABLE) or "{}")
    if config is None:
        problem = f"{CONTENT_VARIABLE} must be a plain JSON object, so that we can add to it."
        raise CallError(problem, ErrorKind.FAILED)
    return config


def effective_setting(env: Mapping[str, str], name: str) -> object:
    """One top-level setting of all files together, with `{env:…}` and `{file:…}` filled in."""
    sources = [(operators_json(path), path.parent) for path in config_files(env)]
    sources.append((inherited_content(env), home(env)))
    result: Json = {}
    for config, folder in sources:
        if name in config:
            result = merged(result, {name: _filled(config[name], folder, env)})
    return result.get(name)


def effective_section(env: Mapping[str, str], name: str) -> Json:
    value = effective_setting(env, name)
    return value if isinstance(value, dict) else {}


def _filled(value: object, folder: Path, env: Mapping[str, str]) -> object:
    def fill(reference: re.Match[str]) -> str:
        kind, name = reference.groups()
        if kind == "env":
            return env.get(name, "")
        with suppress(OSError):
            return path_in_settings(name, folder, env).read_text(errors="replace").strip()
        return ""

    if isinstance(value, dict):
        return {name: _filled(inner, folder, env) for name, inner in value.items()}
    return REFERENCE.sub(fill, value) if isinstance(value, str) else value
