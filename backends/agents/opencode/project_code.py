"""The code in a repository that OpenCode would run: plug-ins and MCP servers."""

from __future__ import annotations

from backends.agents.opencode.rules import PROJECT_SETTINGS, project_settings
from backends.agents.opencode.user_settings import effective_section
from backends.cli.json_settings import section
from backends.cli.project import refuse_project_code
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.types import Access


def refuse_plugins(context: LaunchContext) -> None:
    """Refuses a project's plug-ins, which it imports even with the project's configuration off."""
    if not _may_run(context):
        refuse_project_code(
            context,
            "OpenCode",
            code=[".opencode/plugin*/*.[jt]s"],
            settings=PROJECT_SETTINGS,
            key="plugins?",
        )


def repositorys_servers(context: LaunchContext) -> Json:
    """The project's MCP servers that are to start. Its other settings could allow tool calls."""
    if not _may_run(context):
        return {}
    servers: Json = {}
    for settings in project_settings(context):
        servers = section(settings, "mcp") | servers
    operators = effective_section(context.env, "mcp")
    return {name: server for name, server in servers.items() if name not in operators}


def _may_run(context: LaunchContext) -> bool:
    """Whether we let the project's code run. Under `full`, OpenCode loads it without us."""
    return context.request.runs_repository_code and context.request.access is Access.ASK
