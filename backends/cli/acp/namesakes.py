"""Finds a *namesake*: another MCP server with the name of ours, which could pass for it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from backends.cli.json_settings import operators_json, section
from backends.cli.project import project_files, read_project_settings
from backends.cli.spec import LaunchContext
from backends.toolbox import SERVER_NAME


def file_with_namesake(
    context: LaunchContext, users_file: Path, project_patterns: Sequence[str]
) -> Path | None:
    """The first settings file, the user's or the project's, that defines such a server."""
    settings_by_file = {users_file: operators_json(users_file)}
    for path in project_files(context, project_patterns):
        settings_by_file[path] = read_project_settings(context, path) or {}
    for path, settings in settings_by_file.items():
        # Copilot also takes a file that holds the servers themselves.
        if SERVER_NAME in settings or SERVER_NAME in section(settings, "mcpServers"):
            return path
    return None
