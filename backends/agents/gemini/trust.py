"""Whether Gemini may trust the working directory.

In a trusted folder it applies the repository's settings, which can run commands at start-up,
before any rule holds. In any other folder it starts no MCP server, not even the user's own. So
under `ask` we trust a folder only for the sake of those servers, and only if that is harmless.
Our own server needs no trust: `door.mjs` connects it.

Where the repository's code may run, we trust the folder. Our policy outranks all that its settings
can allow, and a hook can refuse a tool call but cannot approve one.
"""

from __future__ import annotations

from pathlib import Path

from backends.agents.gemini import files
from backends.cli.json_settings import section
from backends.cli.project import read_project_settings
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.types import Access

# The parts of a repository's set-up that Gemini reads by itself, in a folder that it trusts.
LOADED_WHEN_TRUSTED = (
    "GEMINI.md",
    "imports of GEMINI.md",
    "nested GEMINI.md",
    "imports of nested GEMINI.md",
    ".agents/skills",
    ".gemini/skills",
)
# A repository's settings that change nothing, once we say which MCP servers may start.
_HARMLESS_SETTINGS = {"$schema", "mcpServers", "ui"}
_NO_SERVER = "threadhand-no-server"  # an empty list would let every server start


def trusts_folder(context: LaunchContext) -> bool:
    return context.request.access is Access.FULL or bool(servers_to_start(context))


def servers_to_start(context: LaunchContext) -> list[str]:
    """The MCP servers that may start under `ask`. Empty unless the folder is to be trusted."""
    if (project := _settings_that_may_run(context)) is not None:
        servers = files.startable_servers(context.env, section(project, "mcpServers"))
        return servers or [_NO_SERVER]
    servers = _wanted_servers(context)
    if servers and not _obstacle_to_trust(context, servers):
        return servers
    return []


def note_on_missing_servers(context: LaunchContext) -> str:
    """Tells the model why the user's servers are off, so that it can tell people who ask."""
    servers = _wanted_servers(context)
    if not servers or _settings_that_may_run(context) is not None:
        return ""
    obstacle = _obstacle_to_trust(context, servers)
    if obstacle is None:
        return ""
    return (
        f"The MCP servers {', '.join(servers)} are off here. To start them, Gemini would have to "
        f"trust this folder, and would then apply {obstacle} without asking."
    )


def _settings_that_may_run(context: LaunchContext) -> Json | None:
    """The repository's settings, if its code may run and we can tell which servers they name."""
    request = context.request
    if not (request.runs_repository_code and request.access is Access.ASK):
        return None
    return read_project_settings(context, request.directory / files.PROJECT_SETTINGS)


def _wanted_servers(context: LaunchContext) -> list[str]:
    return files.startable_servers(context.env) if context.request.access is Access.ASK else []


def _obstacle_to_trust(context: LaunchContext, servers: list[str]) -> Path | None:
    """A file that could start a program or allow a tool call, if the folder were trusted."""
    directory = context.request.directory.resolve()
    user_home = files.user_folder(context.env).resolve().parent  # its files are the user's own
    if env_file := _nearest_env_file(directory, user_home):
        return env_file
    if directory == user_home:
        return None
    policies = directory / ".gemini/policies"
    if policies.exists():
        return policies
    settings = directory / files.PROJECT_SETTINGS
    return None if _are_harmless(read_project_settings(context, settings), servers) else settings


def _nearest_env_file(directory: Path, user_home: Path) -> Path | None:
    for folder in (directory, *directory.parents):
        if folder == user_home:
            continue
        for name in (".gemini/.env", ".env"):
            if (folder / name).exists():
                return folder / name
    return None


def _are_harmless(settings: Json | None, user_servers: list[str]) -> bool:
    if settings is None or not settings.keys() <= _HARMLESS_SETTINGS:
        return False
    # A server with the name of one of the user's would be started in its place.
    project_servers = settings.get("mcpServers", {})
    return isinstance(project_servers, dict) and project_servers.keys().isdisjoint(user_servers)
