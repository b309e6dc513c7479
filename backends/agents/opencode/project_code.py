"""The code of a repository's that OpenCode would run: its plug-ins and MCP servers."""

from __future__ import annotations

from backends.agents.opencode.rules import PROJECT_SETTINGS, project_settings
from backends.agents.opencode.user_settings import effective_section
from backends.cli.json_settings import section
from backends.cli.project import refuse_project_code
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.types import Access


def refuse_plugins(context: LaunchContext) -> None:
    """It imports a project's plug-ins even with the project's configuration switched off."""
    if not _may_run(context):
        refuse_project_code(
            context,
            "OpenCode",
            code=[".opencode/plugin*/*.[jt]s"],
            settings=PROJECT_SETTINGS,
            key="plugins?",
        )


def repositorys_servers(context: LaunchContext) -> Json:
    """Those that are to start. The rest of its configuration stays off, since that can allow."""
    if not _may_run(context):
        return {}
    servers: Json = {}
    for settings in project_settings(context):
        servers = section(settings, "mcp") | servers
    operators = effective_section(context.env, "mcp")
    return {name: server for name, server in servers.items() if name not in operators}


def _may_run(context: LaunchContext) -> bool:
    """Under `full` it loads the project's configuration by itself."""
    return context.request.runs_repository_code and context.request.access is Access.ASK
