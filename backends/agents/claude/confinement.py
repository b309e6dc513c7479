"""How Claude Code runs in a conversation's sandbox."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from backends.agents.claude import keys
from backends.agents.claude.clouds import find_cloud
from backends.agents.claude.environment import config_folder, global_config_file, login_folder
from backends.agents.claude.login import MCP_SERVERS, has_subscription, login_file
from backends.agents.claude.repository_code import without_approving_hooks
from backends.agents.claude.user_files import (
    UserFiles,
    config_copy,
    read_user_files,
    shared_paths,
    variables_in,
)
from backends.cli.confined.confinement import (
    MCP_LOGINS,
    MIN_KEY_CHARS,
    Confinement,
    combined,
    servers_with_credentials,
)
from backends.cli.confined.model_server import model_server
from backends.cli.confined.moving_in import Move
from backends.cli.confined.shown_files import empty_if_missing
from backends.cli.json_settings import section
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.process.environment import names_a_secret
from backends.repository.files import Repository
from backends.sandbox import Needs, Sandbox

_BASE_URL = "ANTHROPIC_BASE_URL"
_USUAL_URL = "https://api.anthropic.com"
_MODEL_PATHS = ("/v1/messages", "/v1/messages/count_tokens", "/v1/models")
_ACCOUNT_HOST = "api.anthropic.com:443"  # with a subscription, it asks there about the account
_REFRESH_HOST = "platform.claude.com:443"
# Without these it contacts further hosts as it starts, and people would get a card for each.
_QUIET_START = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
}
_FOLDERS_THAT_MAY_HOLD_HOOKS = ("agents", "commands", "skills")
_KEY_SUFFIX_CHARS = 20
_SESSION_FILES = (
    "projects/*/{id}.jsonl",
    "projects/*/{id}/**/*",
    "file-history/{id}/*",
    "tasks/{id}/*",
)


def confinement(context: LaunchContext, sandbox: Sandbox) -> Confinement:
    files = read_user_files(context.env)
    env = {
        **variables_in(files.config),
        # It then keeps `.claude.json` there too, and needs no other place to write.
        "CLAUDE_CONFIG_DIR": str(config_folder(context.env)),
        "IS_SANDBOX": "1",  # lets root skip permissions
        "DISABLE_AUTOUPDATER": "1",
    }
    if sandbox.is_closed:
        rest = _in_closed_sandbox(context, files)
    else:
        rest = _in_open_sandbox(context, files)
    return combined(replace(own_state(context.env, files), env=env), rest)


def own_state(env: Mapping[str, str], files: UserFiles) -> Confinement:
    """A config folder of the conversation's own, with the operator's set-up and login in it."""
    uses_login = not (keys.names_a_key(files) or find_cloud(files.variables))
    login = login_file(login_folder(env), with_subscription=uses_login)
    state = (config_folder(env), login.state)
    readable = (*files.settings, *shared_paths(env))
    return Confinement(needs=Needs(state=state, readable=readable), logins=(login,))


async def move_in(context: LaunchContext, move: Move) -> None:
    """Copies a session's files. Claude Code then finds it from any working directory."""
    await asyncio.to_thread(move.copy_session, config_folder(context.env), *_SESSION_FILES)


def _in_open_sandbox(context: LaunchContext, files: UserFiles) -> Confinement:
    """Shows a copy of `.claude.json` without its key, which is given as a variable.

    Claude Code keeps backups of that file, and they remain if the sandbox is closed later.
    """
    directory = context.request.directory
    projects = [directory, *directory.parents]
    if main_checkout := context.request.cloned_from or Repository(directory).main_checkout():
        projects.append(main_checkout)
    stored = keys.stored_key(files)
    config = config_copy(files.config, projects)
    key = stored.value if stored else files.variables.get(keys.API_KEY, "")
    if len(key) > 2 * _KEY_SUFFIX_CHARS:  # or its end would give too much of it away
        config |= _accepting(key)
    copy = _config_file(context, files, config)
    substitutes = {_config_path(context): copy}
    if global_config_file(context.env).exists():
        substitutes[global_config_file(context.env)] = copy
    return Confinement(
        needs=Needs(substitutes=substitutes),
        env={keys.API_KEY: stored.value} if stored else {},
    )


def _in_closed_sandbox(context: LaunchContext, files: UserFiles) -> Confinement:
    if cloud := find_cloud(files.variables):
        model = replace(cloud, env=dict.fromkeys(keys.KEY_VARIABLES))
    else:
        model = _on_anthropics_api(files)

    directory = context.request.directory
    config = config_copy(files.config, [directory, *directory.parents])
    config["projects"][str(directory)]["hasTrustDialogAccepted"] = True
    if placeholder := model.env.get(keys.API_KEY):
        config |= _accepting(placeholder)
    # A skill or an agent can have hooks, and one that an agent wrote could approve its own calls.
    substitutes = empty_if_missing(
        context, [config_folder(context.env) / name for name in _FOLDERS_THAT_MAY_HOLD_HOOKS]
    )
    substitutes[_config_path(context)] = _config_file(context, files, config)
    for path, settings in files.settings.items():
        copy = _without_keys(_settings_copy(settings, context), files)
        substitutes[path] = context.file(path.name, copy)

    own_files = Confinement(
        needs=Needs(substitutes=substitutes),
        env={name: files.variables.get(name) or value for name, value in _QUIET_START.items()},
        credentials_inside=tuple(_other_credentials(files, config)),
    )
    return combined(own_files, model)


def _on_anthropics_api(files: UserFiles) -> Confinement:
    """The way to Anthropic's API, or to a server in its place, with any key kept outside."""
    key = keys.find_key(files)
    url = files.variables.get(_BASE_URL) or _USUAL_URL
    server = model_server("claude", url, key.value if key else "", _MODEL_PATHS)
    env: dict[str, str | None] = dict.fromkeys(keys.KEY_VARIABLES)
    if server.url != _USUAL_URL:
        env[_BASE_URL] = server.url
    if key:
        env |= dict.fromkeys(key.variables, server.key)
    way = Confinement(needs=server.needs, env=env)
    if key and keys.SUBSCRIPTION_TOKEN in key.variables:
        return combined(way, Confinement(needs=Needs(hosts=(_ACCOUNT_HOST,))))
    if not key and has_subscription(files.login):
        subscription = Confinement(
            needs=Needs(hosts=(_ACCOUNT_HOST, _REFRESH_HOST)),
            credentials_inside=("the login of the Claude subscription",),
        )
        return combined(way, subscription)
    return way


def _settings_copy(settings: Json, context: LaunchContext) -> Json:
    """The settings for a closed sandbox. The model's address and key come as variables instead."""
    copy = {name: value for name, value in settings.items() if name != "apiKeyHelper"}
    copy["env"] = {
        name: value
        for name, value in section(settings, "env").items()
        if name not in (_BASE_URL, *keys.KEY_VARIABLES)
    }
    copy["skipWebFetchPreflight"] = True  # it would ask Anthropic's server about each host
    if context.request.runs_repository_code:
        copy["hooks"] = without_approving_hooks(section(settings, "hooks"))
    return copy


def _accepting(key: str) -> Json:
    """The part of `.claude.json` that keeps it from asking, in a terminal, about using the key."""
    return {"customApiKeyResponses": {"approved": [key[-_KEY_SUFFIX_CHARS:]]}}


def _config_path(context: LaunchContext) -> Path:
    return config_folder(context.env) / ".claude.json"


def _config_file(context: LaunchContext, files: UserFiles, config: Json) -> Path:
    return context.file("claude.json", _without_keys(config, files))


def _without_keys(content: Json, files: UserFiles) -> str:
    """The content as JSON, with `${VARIABLE}` wherever it held a key, such as for an MCP server."""
    text = json.dumps(content, indent=2)
    known = [(name, files.variables.get(name)) for name in keys.KEY_VARIABLES]
    for name, value in (*known, (keys.API_KEY, files.config.get("primaryApiKey"))):
        if isinstance(value, str) and len(value) >= MIN_KEY_CHARS:
            text = text.replace(value, f"${{{name}}}")
    return text


def _other_credentials(files: UserFiles, config: Json) -> Iterator[str]:
    """Describes the credentials, beside the model's, that an agent can read inside."""
    for path, settings in files.settings.items():
        for name in section(settings, "env"):
            if names_a_secret(name) and name not in keys.KEY_VARIABLES:
                yield f"{name} in {path}"
    if files.variables.get("ANTHROPIC_CUSTOM_HEADERS"):
        yield "the headers in ANTHROPIC_CUSTOM_HEADERS"
    for scope in (config, *config["projects"].values()):
        yield from servers_with_credentials(section(scope, "mcpServers"))
    if section(files.login, MCP_SERVERS):
        yield MCP_LOGINS
