"""The operator's own settings for Codex: where they are, and what they say."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from backends.cli.records import Json
from backends.errors import BAD_JSON_ERRORS
from backends.user_folders import home


def codex_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or home(env) / ".codex")


def state_paths(env: Mapping[str, str]) -> list[Path]:
    database_folder = Path(env.get("CODEX_SQLITE_HOME") or codex_home(env))
    return [database_folder, codex_home(env)]


def read_user_config(env: Mapping[str, str]) -> Json | None:
    """The content of `config.toml`. Empty if there is no such file, and None if it is broken."""
    try:
        return parse_config((codex_home(env) / "config.toml").read_text())
    except OSError:
        return {}
    except BAD_JSON_ERRORS:
        return None


def provider_variables(env: Mapping[str, str]) -> list[str]:
    """The variables that the user's own model providers take their credentials from."""
    config = user_config(env)
    names = _variables_named_in(tables_in(config, "model_providers"))
    profiles = [config, *tables_in(config, "profiles").values()]
    providers = [str(profile.get("model_provider")) for profile in profiles]
    if any(provider.startswith("amazon-bedrock") for provider in providers):
        names.append("AWS_*")
    return names


def mcp_server_variables(env: Mapping[str, str]) -> list[str]:
    """The variables that the user's own MCP servers need. A repository's settings have no say."""
    return _variables_named_in(user_mcp_servers(env))


def tables_in(config: Json, section: str) -> dict[str, Json]:
    """The `[section.NAME]` tables, by name. Anything else in the section is passed over."""
    tables = config.get(section)
    if not isinstance(tables, dict):
        return {}
    return {name: table for name, table in tables.items() if isinstance(table, dict)}


def user_config(env: Mapping[str, str]) -> Json:
    """As `read_user_config`, but empty for a broken file too."""
    return read_user_config(env) or {}  # Codex itself reports a broken file


def user_mcp_servers(env: Mapping[str, str]) -> dict[str, Json]:
    return tables_in(user_config(env), "mcp_servers")


@lru_cache(maxsize=16)
def parse_config(text: str) -> Json:
    """Parses TOML. The result is cached, since a call reads it several times: never change it."""
    return tomllib.loads(text)


def _variables_named_in(tables: Mapping[str, Json]) -> list[str]:
    names: list[object] = []
    for table in tables.values():
        with suppress(*BAD_JSON_ERRORS):  # Codex itself reports a broken setting
            names += [table.get("env_key"), table.get("bearer_token_env_var")]
            names += table.get("env_http_headers", {}).values()
            for variable in table.get("env_vars", ()):
                names.append(variable["name"] if isinstance(variable, dict) else variable)
    return [name for name in names if isinstance(name, str)]
