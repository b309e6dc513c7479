"""Codex's settings: those that the user wrote, and those that we lay over them."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from backends.cli.records import Json
from backends.cli.spec import LaunchContext, home
from backends.errors import BAD_JSON_ERRORS
from backends.types import Access

_UNCHECKED_FEATURES = (
    *("hooks", "apps", "plugins", "browser_use", "computer_use"),
    "unified_exec_tty",  # typing into a shell that was allowed once
    "skill_mcp_dependency_install",  # a skill of the repository's could name a server to run
)


def codex_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or home(env) / ".codex")


def provider_variables(env: Mapping[str, str]) -> list[str]:
    """The variables that the user's own model providers take their credentials from."""
    config = _user_config(env)
    names = _variables_named_in(tables_in(config, "model_providers"))
    choosers = [config, *tables_in(config, "profiles").values()]
    if any(str(each.get("model_provider")).startswith("amazon-bedrock") for each in choosers):
        names.append("AWS_*")
    return names


def server_variables(env: Mapping[str, str]) -> list[str]:
    """Those of the user's own MCP servers. A repository's settings get no say in what passes."""
    return _variables_named_in(tables_in(_user_config(env), "mcp_servers"))


def sandbox(context: LaunchContext) -> str:
    if context.request.access is Access.FULL:
        return context.config.permission_mode or "danger-full-access"
    # Under `ask` every call waits for us. In a sandbox, one that was allowed would then fail.
    return "danger-full-access" if context.request.access is Access.ASK else "read-only"


def overrides(context: LaunchContext) -> dict[str, object]:
    """Below full access, whatever could act or approve without us is switched off."""
    chosen: dict[str, object] = {
        # Otherwise the model sees only the names of the skills that Codex finds by itself.
        "features.omit_skill_descriptions": False,
        # For a goal, Codex starts turn after turn by itself, unseen and uncharged.
        "features.goals": False,
    }
    if context.request.access is Access.FULL:
        return chosen
    chosen |= {f"features.{name}": False for name in _UNCHECKED_FEATURES}
    chosen["approvals_reviewer"] = "user"
    if servers := tables_in(_user_config(context.env), "mcp_servers"):
        if context.request.access is Access.ASK:
            chosen["mcp_servers"] = always_asking(servers)
        else:  # they run outside its sandbox
            chosen["mcp_servers"] = {name: {"enabled": False} for name in servers}
    if folders := _distrusted_by_us(context):
        chosen["projects"] = {str(folder): {"trust_level": "untrusted"} for folder in folders}
    if context.grant is not None:
        chosen["web_search"] = "live" if context.grant.search else "disabled"
    return chosen


def always_asking(servers: Mapping[str, Json]) -> Json:
    """Settings under which every tool of these MCP servers needs approval."""
    return {
        name: {
            "default_tools_approval_mode": "prompt",
            "tools": {tool: {"approval_mode": "prompt"} for tool in server.get("tools") or ()},
        }
        for name, server in servers.items()
    }


def is_distrusted(context: LaunchContext) -> bool:
    """Whether Codex takes the project for untrusted, by our settings or by the user's."""
    if _distrusted_by_us(context):
        return True
    projects = tables_in(_user_config(context.env), "projects")
    for folder in _directory_and_parents(context):
        if level := projects.get(str(folder), {}).get("trust_level"):
            return bool(level == "untrusted")
        if (folder / ".git").exists():
            break
    return False


def tables_in(config: Json, section: str) -> dict[str, Json]:
    tables = config.get(section)
    if not isinstance(tables, dict):
        return {}
    return {name: table for name, table in tables.items() if isinstance(table, dict)}


def _user_config(env: Mapping[str, str]) -> Json:
    with suppress(OSError, *BAD_JSON_ERRORS):  # Codex itself reports a broken file
        return tomllib.loads((codex_home(env) / "config.toml").read_text())
    return {}


def _variables_named_in(tables: Mapping[str, Json]) -> list[str]:
    names: list[object] = []
    for table in tables.values():
        with suppress(*BAD_JSON_ERRORS):  # Codex itself reports a broken setting
            names += [table.get("env_key"), table.get("bearer_token_env_var")]
            names += table.get("env_http_headers", {}).values()
            for variable in table.get("env_vars", ()):
                names.append(variable["name"] if isinstance(variable, dict) else variable)
    return [name for name in names if isinstance(name, str)]


def _distrusted_by_us(context: LaunchContext) -> list[Path]:
    """The directory and its parents, if any has Codex settings that could allow commands."""
    if context.request.access is Access.FULL:
        return []
    folders = _directory_and_parents(context)
    own = (codex_home(context.env).resolve(), home(context.env).resolve() / ".codex")
    found = (folder / ".codex" for folder in folders)
    return folders if any(each not in own and each.is_dir() for each in found) else []


def _directory_and_parents(context: LaunchContext) -> list[Path]:
    directory = context.request.directory.resolve()
    return [directory, *directory.parents]
