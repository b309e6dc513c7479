"""The settings that we lay over the operator's, to hold Codex to a call's access."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from backends.agents.codex.user_settings import (
    codex_home,
    parse_config,
    tables_in,
    user_config,
    user_mcp_servers,
)
from backends.beneath import read_beneath
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import BAD_JSON_ERRORS
from backends.files import git_top
from backends.types import Access
from backends.user_folders import home

_FEATURES_THAT_ACT_UNASKED = (
    "hooks",
    "apps",
    "plugins",
    "browser_use",
    "computer_use",
    "unified_exec_tty",  # typing into a shell that was allowed once
    "skill_mcp_dependency_install",  # a skill of the repository's could name a server to run
)
_MAX_PROJECT_BYTES = 2**16


def sandbox_mode(context: LaunchContext) -> str:
    if context.request.access is Access.FULL:
        return context.config.permission_mode or "danger-full-access"
    if context.request.access is Access.ASK:
        # Every tool call waits for us. In a sandbox, one that was allowed would then fail.
        return "danger-full-access"
    return "read-only"


def our_settings(context: LaunchContext) -> dict[str, object]:
    """The settings that we lay over the user's."""
    settings: dict[str, object] = {
        # Otherwise the model sees only the names of the skills that Codex finds by itself.
        "features.omit_skill_descriptions": False,
        # For a goal, Codex starts turn after turn by itself, unseen and uncharged.
        "features.goals": False,
    }
    if context.request.access is not Access.FULL:
        settings |= _restrictions(context)
    return settings


def always_asking(mcp_servers: Mapping[str, Json]) -> Json:
    """Settings under which every tool of these MCP servers needs approval."""
    settings = {}
    for name, server in mcp_servers.items():
        tools = {tool: {"approval_mode": "prompt"} for tool in server.get("tools") or ()}
        settings[name] = {"default_tools_approval_mode": "prompt", "tools": tools}
    return settings


def is_distrusted(context: LaunchContext) -> bool:
    """Whether Codex takes the project for untrusted, by our settings or by the user's."""
    if _folders_we_distrust(context):
        return True
    projects = tables_in(user_config(context.env), "projects")
    directory = context.request.directory.resolve()
    repository_top = git_top(directory)
    for folder in (directory, *directory.parents):  # the nearest with a trust level decides
        if level := projects.get(str(folder), {}).get("trust_level"):
            return bool(level == "untrusted")
        if folder == repository_top:
            break
    return False


def _restrictions(context: LaunchContext) -> dict[str, object]:
    """Switches off whatever could act or approve without us."""
    settings: dict[str, object] = {f"features.{name}": False for name in _FEATURES_THAT_ACT_UNASKED}
    settings["approvals_reviewer"] = "user"
    if servers := user_mcp_servers(context.env):
        if context.request.access is Access.ASK:
            settings["mcp_servers"] = always_asking(servers)
        else:  # they run outside its sandbox
            settings["mcp_servers"] = {name: {"enabled": False} for name in servers}
    if context.request.runs_repository_code and context.request.access is Access.ASK:
        # Trusting the project would load its allow rules too, so we hand its servers over.
        added = _project_mcp_servers(context.request.directory)
        asking = always_asking(added | servers)
        settings["mcp_servers"] = {
            name: approval if name in servers else added[name] | approval
            for name, approval in asking.items()
        }
    if folders := _folders_we_distrust(context):
        settings["projects"] = {str(folder): {"trust_level": "untrusted"} for folder in folders}
    if context.read_only_tools is not None:
        settings["web_search"] = "live" if context.read_only_tools.search else "disabled"
    return settings


def _folders_we_distrust(context: LaunchContext) -> list[Path]:
    """The directory and all its parents, if any has project settings that could allow commands."""
    if context.request.access is Access.FULL:
        return []
    directory = context.request.directory.resolve()
    folders = [directory, *directory.parents]
    if context.request.runs_repository_code:  # an agent could write such settings at any time
        return folders
    users_own = (codex_home(context.env).resolve(), home(context.env).resolve() / ".codex")
    for folder in folders:
        settings_folder = folder / ".codex"
        if settings_folder not in users_own and settings_folder.is_dir():
            return folders
    return []


def _project_mcp_servers(directory: Path) -> dict[str, Json]:
    """The MCP servers in the repository's own settings. The nearest file's count."""
    directory = directory.resolve()
    top = git_top(directory) or directory
    servers: dict[str, Json] = {}
    for folder in reversed((directory, *directory.parents)):
        if folder.is_relative_to(top):
            with suppress(OSError, *BAD_JSON_ERRORS):
                text = read_beneath(top, folder / ".codex/config.toml", _MAX_PROJECT_BYTES).decode()
                servers |= tables_in(parse_config(text), "mcp_servers")
    return servers
