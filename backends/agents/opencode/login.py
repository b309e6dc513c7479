"""The logins that `opencode auth login` has stored, by provider."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping

from backends.agents.opencode.environment import xdg_folder
from backends.cli.confined.confinement import Confinement, LoginFile
from backends.cli.confined.logins import with_fields
from backends.cli.json_settings import operators_json, section
from backends.cli.records import Json, json_record

_CONTENT_VARIABLE = "OPENCODE_AUTH_CONTENT"  # takes the file's place
_AUTH_FILE = "auth.json"
MCP_LOGINS_FILE = "mcp-auth.json"


def stored_logins(env: Mapping[str, str]) -> Json:
    in_variable = json_record(env.get(_CONTENT_VARIABLE, ""))
    return in_variable or operators_json(xdg_folder(env, "DATA") / _AUTH_FILE)


def key_in(login: Json) -> str:
    """The login's API key. Empty for any other kind of login."""
    return str(login.get("key", "")) if login.get("type") == "api" else ""


def is_only_a_key(login: Json) -> bool:
    """Whether the login holds nothing that a setting could not give OpenCode as well."""
    return login.keys() == {"type", "key"}


def shared_logins(env: Mapping[str, str], providers: Collection[str]) -> Confinement:
    """Shows the logins to these providers, and those to MCP servers."""

    def for_sandbox(logins: Json) -> Json:
        return {name: login for name, login in logins.items() if name in providers}

    def with_refreshed_tokens(logins: Json, copy: Json) -> Json:
        return logins | {
            name: with_fields(login, section(copy, name), "access", "refresh", "expires")
            for name, login in for_sandbox(logins).items()
        }

    data_folder = xdg_folder(env, "DATA")
    files = (
        LoginFile(
            state=data_folder,
            name=_AUTH_FILE,
            for_sandbox=for_sandbox,
            with_refreshed_tokens=with_refreshed_tokens,
        ),
        LoginFile(
            state=data_folder,
            name=MCP_LOGINS_FILE,
            for_sandbox=dict,
            with_refreshed_tokens=_with_refreshed_mcp_logins,
        ),
    )
    if in_variable := json_record(env.get(_CONTENT_VARIABLE, "")):
        return Confinement(
            logins=files, env={_CONTENT_VARIABLE: json.dumps(for_sandbox(in_variable))}
        )
    return Confinement(logins=files)


def _with_refreshed_mcp_logins(original: Json, copy: Json) -> Json:
    refreshed = dict(original)
    for name, login in original.items():
        if tokens := section(login, "tokens"):
            new = section(section(copy, name), "tokens")
            tokens = with_fields(tokens, new, "accessToken", "refreshToken", "expiresAt")
            refreshed[name] = login | {"tokens": tokens}
    return refreshed
