"""How Gemini runs in a conversation's sandbox."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

from backends.agents.gemini import files
from backends.agents.gemini.login import account_files, closed_login, login_type
from backends.agents.gemini.stored_key import CREDENTIALS_FILE
from backends.cli.confined.confinement import (
    MCP_LOGINS,
    Confinement,
    combined,
    servers_with_credentials,
)
from backends.cli.confined.shown_files import (
    empty_if_missing,
    entries_of,
    read_env_file,
    with_link_targets,
    write_env_file,
)
from backends.cli.json_settings import merged, operators_json, read_settings, section
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import CallError
from backends.sandbox import Needs, Sandbox
from backends.types import ErrorKind
from backends.user_folders import path_in_settings

# Gemini would run, or allow, whatever an agent put into these.
_GUARDED_FOLDERS = ("extensions", "policies", "agents")
_OWN_PREFIXES = ("GEMINI_", "GOOGLE_")
_MCP_LOGINS_FILE = "mcp-oauth-tokens.json"
_OPERATORS_FILES = (
    *_GUARDED_FOLDERS,
    "commands",
    "skills",
    "hooks",
    "acknowledgments",
    "keybindings.json",
    "mcp-server-enablement.json",
    "extension_integrity.json",
    "integrity.key",
    _MCP_LOGINS_FILE,
)
_WITHOUT_START_UP_TRAFFIC = {
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


def confinement(context: LaunchContext, sandbox: Sandbox) -> Confinement:
    """What Gemini gets in a sandbox.

    Its settings and `.env` are shown read-only even if the operator has none, so that no agent can
    write them.
    """
    user_folder = files.user_folder(context.env)
    settings_file = user_folder / "settings.json"
    settings = operators_json(settings_file)
    if not settings and read_settings(settings_file) is None:
        problem = f"{settings_file} is not valid JSON. Run `gemini` to see why."
        raise CallError(problem, ErrorKind.FAILED)

    from_files = _variables_in_files(context.env)
    kind = login_type(settings, {**from_files, **context.env})
    if kind:  # or it would ask in a terminal, and could not store the answer
        settings = merged(settings, {"security": {"auth": {"selectedType": kind}}})
    if sandbox.is_closed:
        settings = merged(settings, _WITHOUT_START_UP_TRAFFIC)
        particular = _in_closed_sandbox(context, kind, from_files)
    else:
        particular = _in_open_sandbox(context)

    text = particular.with_placeholders(json.dumps(settings))  # an MCP server may have the same key
    needs = Needs(
        state=(user_folder,),
        readable=_readable(context, user_folder),
        substitutes={
            settings_file: context.file("settings.json", text),
            **empty_if_missing(context, [user_folder / name for name in _GUARDED_FOLDERS]),
        },
    )
    # Its own sandbox is a container, which cannot start in ours.
    basis = Confinement(
        needs=needs,
        env={"GEMINI_SANDBOX": "false"},
        credentials_inside=_mcp_credentials(user_folder, settings),
    )
    return combined(basis, particular)


def _in_closed_sandbox(
    context: LaunchContext, kind: str | None, from_files: Mapping[str, str]
) -> Confinement:
    """The login, and a `.env` without keys.

    Gemini's own variables move from that file to the environment, since it would read a
    repository's `.env` in place of the file.
    """
    own = {name: value for name, value in from_files.items() if name.startswith(_OWN_PREFIXES)}
    others = {name: value for name, value in from_files.items() if name not in own}
    login = closed_login(kind, {**context.env, **own})
    passed = [*context.config.pass_env, *files.server_variables(context.env)]
    env_file = write_env_file(context, login.without_keys(others, passed))
    needs = Needs(substitutes={files.user_folder(context.env) / ".env": env_file})
    return combined(Confinement(needs=needs, env=own), login)


def _in_open_sandbox(context: LaunchContext) -> Confinement:
    user_folder = files.user_folder(context.env)
    env_files = [path for path in _env_files(context.env) if path.is_file()]
    needs = Needs(
        readable=(user_folder / CREDENTIALS_FILE,),
        substitutes={
            user_folder / ".env": env_files[0] if env_files else write_env_file(context, {})
        },
    )
    return Confinement(needs=needs, logins=account_files(user_folder, shown=True))


def _readable(context: LaunchContext, user_folder: Path) -> tuple[Path, ...]:
    paths = [user_folder / name for name in _OPERATORS_FILES]
    paths += [path for path in entries_of(user_folder) if path.suffix == ".md"]
    paths.append(user_folder.parent / ".agents/skills")
    system_prompt = context.env.get("GEMINI_SYSTEM_MD", "")
    if system_prompt.startswith(("/", "~/")):
        paths.append(path_in_settings(system_prompt, user_folder, context.env))
    return with_link_targets(paths)


def _env_files(env: Mapping[str, str]) -> tuple[Path, Path]:
    """Gemini's own, and the one in the home folder, which it reads if there is no other."""
    user_folder = files.user_folder(env)
    return user_folder / ".env", user_folder.parent / ".env"


def _variables_in_files(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that Gemini's `.env` files add to the environment.

    Of the file in the home folder, only those of Gemini and of its MCP servers are taken.
    """
    own_file, general_file = _env_files(env)
    wanted = files.server_variables(env)
    found = {
        name: value
        for name, value in read_env_file(general_file).items()
        if name.startswith(_OWN_PREFIXES) or name in wanted
    }
    found |= read_env_file(own_file)
    found.pop("GEMINI_CLI_HOME", None)  # it has found its folder before it reads these
    return {name: value for name, value in found.items() if name not in env}


def _mcp_credentials(user_folder: Path, settings: Json) -> tuple[str, ...]:
    logins = (MCP_LOGINS,) if (user_folder / _MCP_LOGINS_FILE).exists() else ()
    return (*logins, *servers_with_credentials(section(settings, "mcpServers")))
