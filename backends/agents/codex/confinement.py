"""How Codex runs in a conversation's sandbox."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from backends.agents.codex import login
from backends.agents.codex.inputs import checked_thread_id
from backends.agents.codex.providers import Providers, reach_providers, subscription_servers
from backends.agents.codex.settings import is_distrusted
from backends.agents.codex.toml_text import toml_file
from backends.agents.codex.transcripts import TRANSCRIPTS
from backends.agents.codex.user_settings import (
    codex_home,
    mcp_server_variables,
    read_user_config,
    tables_in,
)
from backends.cli.confined.clouds import aws_login
from backends.cli.confined.confinement import (
    MCP_LOGINS,
    Confinement,
    combined,
    servers_with_credentials,
)
from backends.cli.confined.moving_in import Move
from backends.cli.confined.shown_files import (
    empty_folder,
    entries_of,
    read_env_file,
    with_link_targets,
    write_env_file,
)
from backends.cli.json_settings import merged, section
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import CallError
from backends.files import git_top
from backends.sandbox import Needs, Sandbox
from backends.types import Access, ErrorKind
from backends.user_folders import home, path_in_settings

_OPERATORS_FILES = (
    "AGENTS.md",
    "AGENTS.override.md",
    "agents",
    "prompts",
    "hooks",
    "hooks.json",
    "plugins/cache",
    "themes",
)
_SETTINGS_THAT_NAME_A_FILE = (
    "model_instructions_file",
    "model_catalog_json",
    "experimental_compact_prompt_file",
)
_SETTINGS_THAT_MOVE_STATE = ("sqlite_home", "log_dir")
_MCP_SETTINGS_WITH_CREDENTIALS = (
    "env_vars",
    "http_headers",
    "env_http_headers",
    "bearer_token_env_var",
)


def confinement(context: LaunchContext, sandbox: Sandbox) -> Confinement:
    """What Codex gets in a sandbox.

    Its settings, `.env` and rules are shown read-only even if the operator has none. Otherwise an
    agent could write its own, with MCP servers or allow rules that never ask.
    """
    folder = codex_home(context.env)
    config = _settings_inside(context)
    rules = folder / "rules"
    shows_rules = context.request.access is Access.FULL and rules.is_dir()
    needs = Needs(
        state=(folder,),
        readable=tuple(_readable(context, folder, config)),
        substitutes={rules: rules if shows_rules else empty_folder(context)},
    )
    basis = Confinement(
        needs=needs, env={"CODEX_SQLITE_HOME": None}, logins=(login.mcp_logins(folder),)
    )
    if sandbox.is_closed:
        return combined(basis, _in_closed_sandbox(context, config))
    return combined(basis, _in_open_sandbox(context, config))


async def move_in(context: LaunchContext, move: Move) -> None:
    """Copies a thread's transcripts, of which a revert makes several. It resumes anywhere."""
    pattern = f"sessions/{TRANSCRIPTS}{checked_thread_id(move.session_id)}*"
    await asyncio.to_thread(move.copy, codex_home(context.env), pattern)


def _in_open_sandbox(context: LaunchContext, config: Json) -> Confinement:
    folder = codex_home(context.env)
    env_file = folder / ".env"
    files = {
        "config.toml": context.file("config.toml", toml_file(config)),
        ".env": env_file if env_file.is_file() else write_env_file(context, {}),
    }
    # A file with a key is shown read-only. A copy would remain if the sandbox were closed later.
    if login.stored_key(login.read_login(folder)):
        return _showing(context, files | {login.AUTH_FILE: folder / login.AUTH_FILE})
    return replace(_showing(context, files), logins=(login.subscription_login(folder),))


def _in_closed_sandbox(context: LaunchContext, config: Json) -> Confinement:
    folder = codex_home(context.env)
    file_variables = read_env_file(folder / ".env")
    variables = {**context.env, **file_variables}
    stored_login = login.read_login(folder)
    providers = reach_providers(config, variables, _login_key(context, stored_login))
    parts = [
        Confinement(
            env={**providers.env, "CODEX_API_KEY": None},
            credentials_inside=(*providers.credentials_inside, *_mcp_credentials(context, config)),
        ),
        *(Confinement(needs=server.needs) for server in providers.servers),
        _login_inside(context, config, providers, stored_login),
    ]
    chosen = str(config.get("model_provider"))
    if chosen.startswith("amazon-bedrock"):
        table = tables_in(config, "model_providers").get(chosen, {})
        parts.append(aws_login(variables, section(table, "aws").get("region")))
    closed = combined(*parts)

    passed = [*context.config.pass_env, *mcp_server_variables(context.env)]
    kept = {name: value for name, value in file_variables.items() if name not in closed.env}
    config = _without_start_up_traffic(config) | providers.settings
    # The system's profile would reset PATH, and the operator's is not there to restore it.
    config["allow_login_shell"] = False
    # A snapshot has all variables, and those taken in an open sandbox have the keys among them.
    config = merged(config, {"features": {"shell_snapshot": False}})
    files = {
        "config.toml": context.file("config.toml", closed.with_placeholders(toml_file(config))),
        ".env": write_env_file(context, closed.without_keys(kept, passed)),
        "shell_snapshots": empty_folder(context),
    }
    return combined(closed, _showing(context, files))


def _login_inside(
    context: LaunchContext, config: Json, providers: Providers, stored_login: Json
) -> Confinement:
    """The login for a closed sandbox: a subscription's tokens if they are used, but never a key."""
    shared = Confinement(logins=(login.subscription_login(codex_home(context.env)),))
    has_key = bool(_login_key(context, stored_login))
    has_tokens = bool(stored_login or context.env.get("CODEX_ACCESS_TOKEN")) and not has_key
    if has_tokens and providers.uses_login:
        tokens = replace(
            shared,
            secrets_inside=("CODEX_ACCESS_TOKEN",),
            credentials_inside=("the ChatGPT login's tokens",),
        )
        servers = subscription_servers(config, context.env)
        return combined(tokens, *(Confinement(needs=server.needs) for server in servers))
    if has_tokens or has_key:
        content = json.dumps(login.login_with_key(providers.login_key or "unused"))
        return _showing(context, {login.AUTH_FILE: context.file(login.AUTH_FILE, content)})
    return shared  # so that the copy of an earlier login is removed


def _mcp_credentials(context: LaunchContext, config: Json) -> tuple[str, ...]:
    servers = tables_in(config, "mcp_servers")
    has_logins = (codex_home(context.env) / login.MCP_LOGINS_FILE).exists()
    logins = (MCP_LOGINS,) if has_logins else ()
    return (*servers_with_credentials(servers, *_MCP_SETTINGS_WITH_CREDENTIALS), *logins)


def _settings_inside(context: LaunchContext) -> Json:
    """The user's settings, with all state in Codex's home."""
    config = read_user_config(context.env)
    if config is None:
        path = codex_home(context.env) / "config.toml"
        raise CallError(f"{path} is not valid TOML. Run `codex` to see why.", ErrorKind.FAILED)
    config = {key: value for key, value in config.items() if key not in _SETTINGS_THAT_MOVE_STATE}
    config["cli_auth_credentials_store"] = "file"  # the keyring is out of reach
    # Codex would note this itself, and only then tell us of the project's MCP servers.
    if context.request.access is Access.FULL and not is_distrusted(context):
        directory = context.request.directory.resolve()
        trusted = {str(git_top(directory) or directory): {"trust_level": "trusted"}}
        config["projects"] = tables_in(config, "projects") | trusted
    return config


def _readable(context: LaunchContext, folder: Path, config: Json) -> Iterator[Path]:
    yield from (folder / name for name in _OPERATORS_FILES)
    # Each skill is shown by itself, since Codex must unpack its own into that folder.
    yield from entries_of(folder / "skills")
    yield from with_link_targets([home(context.env) / ".agents/skills"])
    yield home(context.env) / ".agents/plugins"
    named = [config.get(setting) for setting in _SETTINGS_THAT_NAME_A_FILE]
    named += [role.get("config_file") for role in tables_in(config, "agents").values()]
    for name in named:
        if isinstance(name, str):
            yield path_in_settings(name, folder, context.env)


def _login_key(context: LaunchContext, stored_login: Json) -> str:
    """The API key that Codex would use, or "".

    `codex exec` prefers CODEX_API_KEY to a stored login. The app server never reads that variable.
    """
    variable = context.env.get("CODEX_API_KEY", "")
    if variable and (context.config.mode == "oneshot" or not stored_login):
        return variable
    return login.stored_key(stored_login)


def _without_start_up_traffic(config: Json) -> Json:
    features = {"daemon_auto_start": False}
    if not section(config, "plugins"):  # it would fetch their catalogue from GitHub
        features["plugins"] = False
    changes = {
        "features": features,
        "analytics": {"enabled": False},
        "check_for_update_on_startup": False,
    }
    return merged(config, changes)


def _showing(context: LaunchContext, files: Mapping[str, Path]) -> Confinement:
    """Shows each of these files under its name in Codex's home."""
    folder = codex_home(context.env)
    substitutes = {folder / name: source for name, source in files.items()}
    return Confinement(needs=Needs(substitutes=substitutes))
