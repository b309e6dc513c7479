"""Gemini CLI's own files: its settings, and its records of sessions."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path

from backends.cli.project import read_settings
from backends.cli.records import Json, json_records
from backends.cli.spec import LaunchContext, home
from backends.errors import BAD_JSON_ERRORS

PROJECT_SETTINGS = ".gemini/settings.json"


def user_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or home(env)) / ".gemini"


def has_chosen_login(env: Mapping[str, str]) -> bool:
    """Whether the user's settings say how to log in."""
    settings = _user_settings_file(env)
    return settings.is_file() and b"selectedType" in settings.read_bytes()


def user_servers(env: Mapping[str, str]) -> list[str]:
    """The names of the user's MCP servers that we may tell Gemini to start."""
    extensions = sorted(user_folder(env).glob("extensions/*/gemini-extension.json"))
    try:
        servers: Json = {}
        for path in (*extensions, _user_settings_file(env)):
            servers |= (read_settings(path) or {}).get("mcpServers", {})
        # Our list of allowed servers takes the place of the user's own, so it must keep to that.
        allowed = _user_settings(env).get("mcp", {}).get("allowed") or servers
        return [name for name in servers if name in allowed and _may_start(name, servers[name])]
    except BAD_JSON_ERRORS:
        return []  # Gemini itself reports a broken file


def _may_start(name: str, server: Json) -> bool:
    """The tools of a server with `trust` run unasked, and a comma would split our list."""
    return not server.get("trust") and "," not in name


def server_variables(env: Mapping[str, str]) -> list[str]:
    """The variables that the user's MCP servers refer to, as `$NAME` or `${NAME}`."""
    servers = _user_settings(env).get("mcpServers")
    return re.findall(r"\$\{?(\w+)", json.dumps(servers))


def excluded_tools(context: LaunchContext) -> list[str]:
    """The tools that the repository's settings switch off.

    Gemini ignores those settings in a folder that it does not trust, so our policy repeats them.
    """
    match read_settings(context.request.directory / PROJECT_SETTINGS):
        case {"tools": {"exclude": list(names)}}:
            return [name for name in map(str, names) if re.fullmatch(r"[\w.-]+", name, re.ASCII)]
    return []


def latest_messages(context: LaunchContext, session_id: str) -> str:
    """The model's messages since the last prompt, as JSON lines. Empty if they cannot be read."""
    try:
        paths = user_folder(context.env).glob(f"tmp/*/chats/session-*-{session_id[:8]}.jsonl")
        newest = max(paths, key=lambda path: path.stat().st_mtime)
        messages: dict[str, Json] = {}  # by id, since one is written again whenever it changes
        for record in json_records(newest.read_text(errors="replace")):
            if record.get("type") == "gemini":
                messages[record["id"]] = record
            elif record.get("type") == "user" and not _is_tool_result(record):
                messages.clear()
        return "\n".join(json.dumps(message) for message in messages.values())
    except (OSError, *BAD_JSON_ERRORS):
        return ""


def _is_tool_result(message: Json) -> bool:
    return any(isinstance(part, dict) and "functionResponse" in part for part in message["content"])


def _user_settings_file(env: Mapping[str, str]) -> Path:
    return user_folder(env) / "settings.json"


def _user_settings(env: Mapping[str, str]) -> Json:
    return read_settings(_user_settings_file(env)) or {}
