"""Claude Code's stored logins: to a subscription, and to MCP servers."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from backends.agents.claude.user_files import LOGIN_FILE
from backends.cli.confined.confinement import LoginFile
from backends.cli.confined.logins import with_fields
from backends.cli.json_settings import section
from backends.cli.records import Json

SUBSCRIPTION = "claudeAiOauth"
MCP_SERVERS = "mcpOAuth"
_TOKENS = ("accessToken", "refreshToken")


def has_subscription(login: Json) -> bool:
    return bool(section(login, SUBSCRIPTION).get("accessToken"))


def login_file(folder: Path, *, with_subscription: bool) -> LoginFile:
    sections = (SUBSCRIPTION, MCP_SERVERS) if with_subscription else (MCP_SERVERS,)
    return LoginFile(
        state=folder,
        name=LOGIN_FILE,
        for_sandbox=lambda login: {name: login[name] for name in sections if name in login},
        with_refreshed_tokens=partial(_with_refreshed_tokens, sections),
    )


def _with_refreshed_tokens(sections: tuple[str, ...], login: Json, copy: Json) -> Json:
    refreshed = dict(login)
    if SUBSCRIPTION in sections and SUBSCRIPTION in login:
        refreshed[SUBSCRIPTION] = _refreshed(login[SUBSCRIPTION], section(copy, SUBSCRIPTION))
    if servers := section(login, MCP_SERVERS):
        copies = section(copy, MCP_SERVERS)
        refreshed[MCP_SERVERS] = {
            name: _refreshed(entry, section(copies, name)) for name, entry in servers.items()
        }
    return refreshed


def _refreshed(entry: Json, copy: Json) -> Json:
    """The entry with the copy's tokens, unless a logout or a failed refresh has removed those."""
    if not all(copy.get(name) for name in _TOKENS):
        return entry
    return with_fields(entry, copy, *_TOKENS, "expiresAt")
