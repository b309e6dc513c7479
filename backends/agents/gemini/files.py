"""Gemini CLI's own files: the user's settings, and the repository's."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path

from backends.cli.json_settings import operators_json, read_settings, section
from backends.cli.project import read_project_settings
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import BAD_JSON_ERRORS
from backends.toolbox import SERVER_NAME
from backends.user_folders import home

PROJECT_SETTINGS = ".gemini/settings.json"


def user_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or home(env)) / ".gemini"


def has_chosen_login(env: Mapping[str, str]) -> bool:
    """Whether the user's settings say how to log in."""
    settings = _user_settings_file(env)
    return settings.is_file() and b"selectedType" in settings.read_bytes()


def startable_servers(env: Mapping[str, str], project_servers: Json | None = None) -> list[str]:
    """The MCP servers that we may tell Gemini to start, of the user's and of those given."""
    extensions = sorted(user_folder(env).glob("extensions/*/gemini-extension.json"))
    try:
        servers: Json = {}
        for path in (*extensions, _user_settings_file(env)):
            servers |= (read_settings(path) or {}).get("mcpServers", {})
        servers |= project_servers or {}
        allowed = [name for name in servers if allows_server(env, name)]
        return [name for name in allowed if _may_start(name, servers[name])]
    except BAD_JSON_ERRORS:
        return []  # Gemini itself reports a broken file


def allows_server(env: Mapping[str, str], name: str) -> bool:
    """Whether the user's list of allowed servers admits it. Our own list replaces that one."""
    allowed = section(_user_settings(env), "mcp").get("allowed")
    return not allowed or (isinstance(allowed, list) and name in allowed)


def _may_start(name: str, server: Json) -> bool:
    """Whether the server may be on our list of allowed servers.

    The tools of one with `trust` would run unasked, a comma in its name would split the list, and
    the name of our own server is reserved.
    """
    return not server.get("trust") and "," not in name and name != SERVER_NAME


def server_variables(env: Mapping[str, str]) -> list[str]:
    """The variables that the user's MCP servers refer to, as `$NAME` or `${NAME}`."""
    servers = _user_settings(env).get("mcpServers")
    return re.findall(r"\$\{?(\w+)", json.dumps(servers))


def excluded_tools(context: LaunchContext) -> list[str]:
    """The tools that the repository's settings switch off.

    Gemini ignores those settings in a folder that it does not trust, so our policy repeats them.
    """
    match read_project_settings(context, context.request.directory / PROJECT_SETTINGS):
        case {"tools": {"exclude": list(names)}}:
            return [name for name in map(str, names) if re.fullmatch(r"[\w.-]+", name, re.ASCII)]
    return []


def _user_settings_file(env: Mapping[str, str]) -> Path:
    return user_folder(env) / "settings.json"


def _user_settings(env: Mapping[str, str]) -> Json:
    return operators_json(_user_settings_file(env))
