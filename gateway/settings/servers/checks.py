"""What is wrong with MCP_CONFIG_FILE, alone or beside the other settings."""

from __future__ import annotations

from collections.abc import Iterator

from gateway.settings.errors import SettingsError, suggest
from gateway.settings.settings import Settings


def server_problems(settings: Settings) -> Iterator[str]:
    """With workers, only they need the file and its secrets, and each checks its own."""
    if settings.temporal_address:
        return
    file = settings.server_file
    yield from file.problems
    if file.problems:
        return
    known = [*file.servers, *file.switched_off]
    for key, names in _named_servers(settings).items():
        for name in names:
            if name not in known:
                advice = suggest(name, known) if known else "List it in MCP_CONFIG_FILE."
                yield f"CONFIG_FILE: {key}.mcp: {name!r} is not a server. {advice}"


def server_warnings(settings: Settings) -> Iterator[str]:
    yield from settings.server_file.warnings
    if not settings.mcp_config_file:
        return
    for label in settings.workspaces_holding(settings.mcp_config_file):
        yield (
            f"MCP_CONFIG_FILE: is inside {label}, where agents work. Whoever can change it, or a "
            "script that it starts, can run commands outside the sandbox. Move it out."
        )


def _named_servers(settings: Settings) -> dict[str, tuple[str, ...]]:
    """By the key of the channel or repository that names them."""
    try:
        config = settings.config_reading.config
    except SettingsError:  # it is reported with that file's other problems
        return {}
    named = {f"channels.{name}": each.mcp or () for name, each in config.channels.items()}
    for name, repository in config.repositories.items():
        named[f"repositories.{name}"] = repository.mcp or ()
    return named
