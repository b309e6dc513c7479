"""The repository's hooks and MCP servers, for a call that may run them.

Claude Code would load them together with the repository's allow rules and modes. So it goes on
reading none of the repository's settings, and we hand it these two parts.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from backends.agents.claude.environment import config_folder
from backends.beneath import read_beneath
from backends.cli.json_settings import operators_json, section
from backends.cli.records import Json, json_record
from backends.cli.spec import LaunchContext
from backends.repository.denials import LOCAL_SETTINGS, SHARED_SETTINGS
from backends.toolbox import OUR_TOOLS_PREFIX

# Only a hook for this event can answer in our place. Our ask rule outranks any other's approval.
_APPROVING_EVENT = "PermissionRequest"
_MAX_FILE_BYTES = 48_000  # the hooks of two files must fit into one argument
_NOT_IN_A_TOOLS_NAME = re.compile(r"[^a-zA-Z0-9_-]")  # it turns these into underscores
_PLUGINS_HOOK_FILES = ("hooks/hooks.json", ".claude-plugin/plugin.json")


def hook_settings(context: LaunchContext) -> Json:
    """The settings that keep a hook from approving a tool call, below `full` access."""
    if not context.request.runs_repository_code or _a_plugin_may_approve(context.env):
        return {"disableAllHooks": True}
    hooks: dict[str, list[object]] = {}
    for name in (SHARED_SETTINGS, LOCAL_SETTINGS):
        settings = _repositorys_file(context, name)
        for event, matchers in without_approving_hooks(section(settings, "hooks")).items():
            if isinstance(matchers, list):
                hooks.setdefault(event, []).extend(matchers)
    return {"hooks": hooks}


def without_approving_hooks(hooks: Json) -> Json:
    return {event: matchers for event, matchers in hooks.items() if event != _APPROVING_EVENT}


def repositorys_servers(context: LaunchContext) -> Json:
    """The servers of its `.mcp.json` that are to start, by name."""
    allowed = context.config.allowed_tools
    has_mcp_tools = allowed is None or any(name.startswith("mcp__") for name in allowed)
    if not (context.request.runs_repository_code and has_mcp_tools):
        return {}
    servers = section(_repositorys_file(context, ".mcp.json"), "mcpServers")
    # The tools of our own server are judged where they run, so no other may pass for it.
    return {
        name: server
        for name, server in servers.items()
        if not f"mcp__{_NOT_IN_A_TOOLS_NAME.sub('_', name)}__".startswith(OUR_TOOLS_PREFIX)
    }


def _repositorys_file(context: LaunchContext, name: str) -> Json:
    """Empty if it is missing, too large or no JSON, or is a link out of the directory."""
    top = context.request.directory.resolve()
    try:
        return json_record(read_beneath(top, (top / name).resolve(), _MAX_FILE_BYTES)) or {}
    except (OSError, ValueError, RuntimeError):  # the last is for a loop of links
        return {}


def _a_plugin_may_approve(env: Mapping[str, str]) -> bool:
    """We can take such a hook out of the operator's settings, but not out of a plug-in."""
    installed = operators_json(config_folder(env) / "plugins/installed_plugins.json")
    for installs in section(installed, "plugins").values():
        for install in installs if isinstance(installs, list) else [installs]:
            match install:
                case {"installPath": str(folder)}:
                    files = [operators_json(Path(folder, name)) for name in _PLUGINS_HOOK_FILES]
                    if any(_APPROVING_EVENT in section(each, "hooks") for each in files):
                        return True
    return False
