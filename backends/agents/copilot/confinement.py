"""How Copilot runs in a conversation's sandbox."""

from __future__ import annotations

import asyncio
import json
from contextlib import suppress
from pathlib import Path

from backends.agents.copilot.environment import cache_folder, user_folder
from backends.agents.copilot.providers import (
    providers_file,
    token_variable,
    uses_github,
    way_to_models,
)
from backends.beneath import read_beneath, write_beneath
from backends.cli.confined.confinement import Confinement, combined, servers_with_credentials
from backends.cli.confined.moving_in import Move
from backends.cli.confined.shown_files import empty_if_missing, with_link_targets
from backends.cli.json_settings import operators_json, section
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.sandbox import Needs, Sandbox
from backends.user_folders import gh_folder, home

# Of its folder, only these are shown. The rest is sessions, history, logs and logins.
_SHARED = (
    "agents",
    "copilot-instructions.md",
    "extensions",
    "hooks",
    "installed-plugins",
    "instructions",
    "lsp-config.json",
    "mcp-config.json",
    "skills",
)
_FOLDERS_THAT_MAY_APPROVE = ("extensions", "hooks")  # so an agent must not make these itself
_SHARED_CONFIG = ("askedSetupTerminals", "firstLaunchAt", "installedPlugins", "installed_plugins")
_ACCOUNTS = ("lastLoggedInUser", "loggedInUsers", "last_logged_in_user", "logged_in_users")
_TOKENS = ("authTokens", "copilotTokens", "copilot_tokens")
_MAX_CONFIG_BYTES = 2**20


def confinement(context: LaunchContext, sandbox: Sandbox) -> Confinement:
    folder = user_folder(context.env)
    config = _config_copy(context, operators_json(folder / "config.json"))
    _hand_over_config(sandbox.own_folder(folder), config)

    # An update would be downloaded again for each conversation.
    settings = operators_json(folder / "settings.json") | {"autoUpdate": False}
    substitutes = empty_if_missing(context, [folder / name for name in _FOLDERS_THAT_MAY_APPROVE])
    substitutes[folder / "settings.json"] = context.file("settings.json", json.dumps(settings))
    own_state = Confinement(
        needs=Needs(
            state=(folder, cache_folder(context.env)),
            readable=(*_operators_set_up(context), *_unpacked_versions(context)),
            substitutes=substitutes,
        )
    )
    if sandbox.is_closed:
        rest = _in_closed_sandbox(context, config)
    else:
        rest = _in_open_sandbox(context, config)
    return combined(own_state, rest)


async def move_in(context: LaunchContext, move: Move) -> None:
    await asyncio.to_thread(move.copy_session, user_folder(context.env), "session-state/{id}/**/*")


def _in_open_sandbox(context: LaunchContext, config: Json) -> Confinement:
    env = context.env
    readable = [providers_file(env)]
    if uses_github(env) and not token_variable(env) and not _has_login(config):
        # Its only login may be that of `gh`, which a sandbox otherwise hides.
        readable.append(gh_folder(env))
    return Confinement(needs=Needs(readable=tuple(readable)))


def _has_login(config: Json) -> bool:
    return any(config.get(name) for name in _TOKENS)


def _in_closed_sandbox(context: LaunchContext, config: Json) -> Confinement:
    servers = section(operators_json(user_folder(context.env) / "mcp-config.json"), "mcpServers")
    own_files = Confinement(credentials_inside=servers_with_credentials(servers))
    return combined(own_files, way_to_models(context, has_stored_login=_has_login(config)))


def _operators_set_up(context: LaunchContext) -> tuple[Path, ...]:
    paths = [user_folder(context.env) / name for name in _SHARED]
    paths.append(home(context.env) / ".agents/skills")
    more_instructions = context.env.get("COPILOT_CUSTOM_INSTRUCTIONS_DIRS", "").split(",")
    paths += [path for name in more_instructions if (path := Path(name.strip())).is_absolute()]
    return with_link_targets(paths)


def _unpacked_versions(context: LaunchContext) -> list[Path]:
    """The copies of itself that it has unpacked. They are too large to make per conversation."""
    marks = cache_folder(context.env).glob("pkg/*/*/.extraction-complete")
    return sorted(mark.parent for mark in marks)


def _config_copy(context: LaunchContext, config: Json) -> Json:
    """`config.json` without other projects, and without a login that is not in use."""
    names = [*_SHARED_CONFIG, *_ACCOUNTS, *_TOKENS] if uses_github(context.env) else _SHARED_CONFIG
    copy = {name: config[name] for name in names if name in config}
    trusted = config.get("trustedFolders") or config.get("trusted_folders")
    if isinstance(trusted, list):
        directory = context.request.directory
        copy["trustedFolders"] = [top for top in trusted if directory.is_relative_to(str(top))]
    return copy


def _hand_over_config(own_folder: Path, config: Json) -> None:
    """Writes the conversation's own `config.json`, since it cannot start with a read-only one.

    Whatever an agent has added to that file is lost here.
    """
    path = own_folder / "config.json"
    data = json.dumps(config, indent=2).encode()
    with suppress(OSError):
        if read_beneath(own_folder, path, _MAX_CONFIG_BYTES) == data:
            return
    write_beneath(own_folder, path, data)
