"""From the environment and the env file to `Settings`, or to every problem at once."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from backends.types import BackendName
from gateway.masking import Masker
from gateway.settings.conflicts import conflicts
from gateway.settings.doubts import doubts
from gateway.settings.env_file import EnvFile, read_env_file
from gateway.settings.errors import InvalidValue, SettingsError, invalid_values
from gateway.settings.misspellings import ignored_names, misspelt_names
from gateway.settings.servers.checks import server_problems, server_warnings
from gateway.settings.settings import Settings
from gateway.settings.types import absolute
from gateway.settings.variables import DEPRECATED_CLI_PATH, NAMES


def load_settings(
    env_file: Path | None = None,
    environ: Mapping[str, str] | None = None,
    *,
    serving: bool = False,
) -> Settings:
    """Read `env_file`, or else `.env` if there is one. The environment wins over it.

    Raises `SettingsError` with every problem that was found. With `serving`, what only `serve`
    needs is checked too.
    """
    if environ is None:
        environ = os.environ
    if env_file is None:
        env_file = _default_env_file()
    file = read_env_file(env_file, environ) if env_file else EnvFile()

    fields = _fields_from(_merged(environ, file.values), env_file)
    settings, invalid = _validate(fields)
    masker = Masker(settings.secrets())
    if problems := _problems(settings, invalid, file, serving):
        raise SettingsError(*map(masker.mask, problems))

    warnings = [*file.warnings, *ignored_names(settings, file.values), *doubts(settings)]
    warnings += server_warnings(settings)
    settings = settings.model_copy(update={"warnings": tuple(map(masker.mask, warnings))})
    return _with_deprecated_cli_path(settings)


def _default_env_file() -> Path | None:
    """A folder called `.env` is a virtualenv. A broken link is taken, so that it is reported."""
    if os.path.lexists(".env") and not os.path.isdir(".env"):
        return Path(".env")
    return None


def _merged(environ: Mapping[str, str], file_values: Mapping[str, str]) -> dict[str, str]:
    """The environment wins over the file, unless its value is empty."""
    merged = dict(environ)
    for name, value in file_values.items():
        if not environ.get(name, "").strip():
            merged[name] = value
    return merged


def _fields_from(variables: dict[str, str], env_file: Path | None) -> dict[str, Any]:
    """The arguments for `Settings`. An empty value counts as unset."""
    fields: dict[str, Any] = {}
    for name in NAMES:
        if value := variables.get(name, "").strip():
            fields[name.lower()] = value
    fields.setdefault("data_dir", _default_data_dir(variables))
    fields["env_file"] = absolute(env_file) if env_file else None
    fields["environ"] = variables
    return fields


def _default_data_dir(variables: Mapping[str, str]) -> str:
    home = variables.get("HOME") or "~"
    state_home = variables.get("XDG_STATE_HOME") or f"{home}/.local/state"
    return f"{state_home}/threadhand"


def _validate(fields: dict[str, Any]) -> tuple[Settings, list[InvalidValue]]:
    """Invalid values give way to their defaults, so that the other checks can still be made."""
    try:
        return Settings(**fields), []
    except ValidationError as error:
        invalid = invalid_values(error)
    invalid_fields = {value.keys[0] for value in invalid}
    valid_fields = {name: value for name, value in fields.items() if name not in invalid_fields}
    return Settings(**valid_fields), invalid


def _problems(
    settings: Settings, invalid: list[InvalidValue], file: EnvFile, serving: bool
) -> list[str]:
    """Everything that stops start-up, each once."""
    problems = list(file.problems)
    left_at_default = set()
    for value in invalid:
        name = value.keys[0].upper()
        problems.append(f"{name}: {value.message}")
        left_at_default.add(name)
    for name, meant in misspelt_names(settings, file.values).items():
        problems.append(
            f"{name}: is not a setting. Did you mean {meant}? "
            "If it is for agents, add it to AGENT_ENV."
        )
        left_at_default.add(meant)

    # If nothing could be read from the file, the tokens only seem to be missing.
    file_is_unreadable = bool(file.problems) and not file.values
    for problem in conflicts(settings, serving=serving and not file_is_unreadable):
        # A conflict with a default that the person did not choose would only mislead.
        if not any(name in problem for name in left_at_default):
            problems.append(problem)
    problems += server_problems(settings)
    return list(dict.fromkeys(problems))


def _with_deprecated_cli_path(settings: Settings) -> Settings:
    """CLAUDE_CLI_PATH still stands in for BACKEND_CLI_PATH, but only for Claude."""
    path = settings.environ.get(DEPRECATED_CLI_PATH, "").strip()
    if not path:
        return settings
    if settings.agent_backend == BackendName.CLAUDE and not settings.backend_cli_path:
        settings = settings.model_copy(update={"backend_cli_path": path})
        warning = f"{DEPRECATED_CLI_PATH} is deprecated: use BACKEND_CLI_PATH."
    else:
        warning = f"{DEPRECATED_CLI_PATH} is deprecated, and ignored here: use BACKEND_CLI_PATH."
    return settings.model_copy(update={"warnings": (*settings.warnings, warning)})
