"""Gemini CLI's own files: its settings, and the records of its sessions."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from backends.cli.project import read_settings
from backends.cli.records import Json, json_records
from backends.cli.spec import LaunchContext, home
from backends.errors import BAD_JSON_ERRORS

# A repository's settings that change nothing, once we say which MCP servers may start.
_INERT = {"$schema", "mcpServers", "ui"}


def folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or home(env)) / ".gemini"


def user_servers(env: Mapping[str, str]) -> list[str]:
    """The user's MCP servers, less those with `trust`, whose tools it would run unasked."""
    servers: Json = {}
    extensions = sorted(folder(env).glob("extensions/*/gemini-extension.json"))
    with suppress(*BAD_JSON_ERRORS):  # Gemini itself reports a broken file
        for path in (*extensions, folder(env) / "settings.json"):
            servers |= (read_settings(path) or {}).get("mcpServers", {})
        own = (read_settings(folder(env) / "settings.json") or {}).get("mcp", {})
        # Our list takes the place of the user's own.
        names = [name for name in servers if name in (own.get("allowed") or servers)]
        return [name for name in names if not servers[name].get("trust") and "," not in name]
    return []


def server_variables(env: Mapping[str, str]) -> list[str]:
    """What the user's MCP servers take from `$NAME`."""
    servers = (read_settings(folder(env) / "settings.json") or {}).get("mcpServers")
    return re.findall(r"\$\{?(\w+)", json.dumps(servers))


def obstacle_to_trust(context: LaunchContext, servers: list[str]) -> Path | None:
    """A file that could start a program or allow a call, if the folder were trusted."""
    directory, own = context.request.directory.resolve(), folder(context.env).resolve()
    variables = [
        above / name
        for above in (directory, *directory.parents)
        for name in (".gemini/.env", ".env")
        if above != own.parent
    ]
    if found := next((path for path in variables if path.exists()), None):
        return found
    if directory == own.parent:
        return None
    if (policies := directory / ".gemini/policies").exists():
        return policies
    path = directory / ".gemini/settings.json"
    theirs = read_settings(path)
    if theirs is None or theirs.keys() - _INERT:
        return path
    names = theirs.get("mcpServers", {})
    return path if not isinstance(names, dict) or names.keys() & servers else None


def excluded_tools(context: LaunchContext) -> list[str]:
    """The tools that the repository's settings switch off, which it skips with the rest."""
    match read_settings(context.request.directory / ".gemini/settings.json"):
        case {"tools": {"exclude": list(names)}}:
            return [name for name in map(str, names) if re.fullmatch(r"[\w.-]+", name, re.ASCII)]
    return []


def last_turn(context: LaunchContext, session_id: str) -> str:
    """The model's messages since the last prompt, as JSON lines. Empty if they cannot be read."""
    pattern = f"tmp/*/chats/session-*-{session_id[:8]}.jsonl"
    with suppress(OSError, *BAD_JSON_ERRORS):
        path = max(folder(context.env).glob(pattern), key=lambda each: each.stat().st_mtime)
        messages: dict[str, Json] = {}  # one is written again whenever it changes
        for record in json_records(path.read_text(errors="replace")):
            if record.get("type") == "gemini":
                messages[record["id"]] = record
            elif record.get("type") == "user" and not _answers_a_call(record):
                messages.clear()
        return "\n".join(map(json.dumps, messages.values()))
    return ""


def _answers_a_call(message: Json) -> bool:
    return any(isinstance(part, dict) and "functionResponse" in part for part in message["content"])
