"""How Cursor runs in a conversation's sandbox.

Cursor cannot be pointed at another server, such as the key relay. So its key must be inside.
"""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from pathlib import Path

from backends.cli.confined.confinement import Confinement, LoginFile, servers_with_credentials
from backends.cli.confined.logins import with_fields
from backends.cli.confined.moving_in import Move
from backends.cli.confined.shown_files import with_link_targets
from backends.cli.json_settings import operators_json, section
from backends.cli.spec import LaunchContext
from backends.sandbox import Needs, Sandbox
from backends.user_folders import home, xdg_home

KEY_VARIABLES = ("CURSOR_API_KEY", "CURSOR_AUTH_TOKEN")
_SHARED = ("agents", "commands", "hooks", "hooks.json", "mcp.json", "rules", "skills")
_SESSION_FILES = ("chats/*/{id}/**/*", "acp-sessions/{id}/**/*")
_TOKENS = ("accessToken", "refreshToken")
_HOSTS = ("*.cursor.sh",)


def confinement(context: LaunchContext, sandbox: Sandbox) -> Confinement:
    folders = _state_folders(context.env)
    shared = with_link_targets(folder / name for folder in folders for name in _SHARED)
    # It rewrites its settings as it starts, so it gets a copy, from which nothing comes back.
    copies = [_copy_of(folder, "cli-config.json") for folder in folders]
    login = LoginFile(
        state=_login_folder(context.env),
        name="auth.json",
        for_sandbox=dict,
        with_refreshed_tokens=lambda original, copy: with_fields(original, copy, *_TOKENS),
    )
    credentials = [name for name in KEY_VARIABLES if context.env.get(name)]
    if (login.state / login.name).exists():
        credentials.append("Cursor's login")
    for folder in folders:
        servers = section(operators_json(folder / "mcp.json"), "mcpServers")
        credentials += servers_with_credentials(servers)
    return Confinement(
        needs=Needs(state=folders, readable=shared, hosts=_HOSTS),
        logins=(login, *copies),
        secrets_inside=KEY_VARIABLES,
        credentials_inside=tuple(credentials),
    )


async def move_in(context: LaunchContext, move: Move) -> None:
    for folder in _state_folders(context.env):
        await asyncio.to_thread(move.copy_session, folder, *_SESSION_FILES)


def _state_folders(env: Mapping[str, str]) -> tuple[Path, ...]:
    """The folders that it writes. Not `~/.local/share/cursor-agent`, which holds the program."""
    folders = [home(env) / ".cursor", _login_folder(env)]
    if chosen := env.get("CURSOR_CONFIG_DIR"):
        folders.append(Path(chosen))
    return tuple(dict.fromkeys(folders))


def _login_folder(env: Mapping[str, str]) -> Path:
    return xdg_home(env, "CONFIG") / "cursor"


def _copy_of(folder: Path, name: str) -> LoginFile:
    return LoginFile(
        state=folder,
        name=name,
        for_sandbox=dict,
        with_refreshed_tokens=lambda original, copy: original,
    )
