"""How OpenCode runs in a conversation's sandbox."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from backends.agents.opencode import environment, login, user_settings
from backends.agents.opencode.catalogue import catalogue_file
from backends.agents.opencode.config import plugin_file
from backends.agents.opencode.environment import xdg_folder
from backends.agents.opencode.providers import Reach, reach_providers
from backends.agents.opencode.user_settings import CONTENT_VARIABLE, REFERENCE
from backends.cli.confined.confinement import (
    MCP_LOGINS,
    Confinement,
    combined,
    servers_with_credentials,
)
from backends.cli.confined.shown_files import empty_if_missing, entries_of, with_link_targets
from backends.cli.json_settings import merged, operators_json, read_settings, section
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import CallError
from backends.sandbox import Needs, Sandbox
from backends.types import Access, ErrorKind
from backends.user_folders import home, path_in_settings

# In a folder of configuration. OpenCode would run whatever an agent put into these.
_GUARDED_FOLDERS = ("plugin", "plugins", "tool", "tools", "node_modules")
_OTHER_ENTRIES = (
    *("agent", "agents", "command", "commands", "mode", "modes", "skill", "skills"),
    *("themes", "tui.json", "tui.jsonc"),
    "bin",  # its installer puts the program there
)
_SHARED_WITH_OTHER_AGENTS = (".agents/skills", ".claude/skills", ".claude/CLAUDE.md")
# With these it takes its plug-in library for installed, and does not wait for the registry.
_DEPENDENCIES = {"dependencies": {"@opencode-ai/plugin": "*"}}
_PACKAGE_FILES = {
    "package.json": json.dumps(_DEPENDENCIES),
    "package-lock.json": json.dumps({"packages": {"": _DEPENDENCIES}}),
}
_FULL_PATH = ("/", "~/")  # how a path starts that is not relative
_OPTIONS_WITH_KEYS = ("apiKey", "baseURL", "headers")


def confinement(context: LaunchContext, sandbox: Sandbox) -> Confinement:
    env: dict[str, str | None] = {"OPENCODE_DB": None, "OPENCODE_DISABLE_AUTOUPDATE": "true"}
    env |= environment.variables_for_model(context.config, context.request.model)
    if context.request.access is not Access.FULL:
        env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "true"
    folders = user_settings.config_folders(context.env)
    state = dict.fromkeys([*environment.state_paths(context.env), *folders])
    return combined(
        Confinement(needs=Needs(state=tuple(state), readable=_installed(context)), env=env),
        *(_config_folder(context, folder, sandbox) for folder in folders),
        _in_closed_sandbox(context, env) if sandbox.is_closed else _in_open_sandbox(context),
    )


def _installed(context: LaunchContext) -> tuple[Path, ...]:
    """What the operator has set up outside its folders of configuration."""
    cache = xdg_folder(context.env, "CACHE")
    return (
        *with_link_targets(home(context.env) / name for name in _SHARED_WITH_OTHER_AGENTS),
        *entries_of(cache / "bin"),
        *entries_of(cache / "packages"),
        user_settings.chosen_models_file(context.env),
    )


def _config_folder(context: LaunchContext, folder: Path, sandbox: Sandbox) -> Confinement:
    """Shows a folder of configuration. If closed, only known names: other files may hold keys."""
    names = (*_GUARDED_FOLDERS, *_OTHER_ENTRIES)
    shown = [
        path
        for path in entries_of(folder)
        if path.name in names or path.suffix == ".md" or not sandbox.is_closed
    ]
    substitutes = {folder / name: context.file(name, text) for name, text in _PACKAGE_FILES.items()}
    substitutes |= empty_if_missing(context, [folder / name for name in _GUARDED_FOLDERS])
    return Confinement(needs=Needs(readable=with_link_targets(shown), substitutes=substitutes))


def _in_open_sandbox(context: LaunchContext) -> Confinement:
    """Shows the operator's configuration and logins.

    A stored key is given as a setting, so that no copy of it remains if the sandbox is closed
    later.
    """
    logins = login.stored_logins(context.env)
    keys = {
        name: login.key_in(logins[name])
        for name in logins
        if login.is_only_a_key(section(logins, name))
    }
    configured = user_settings.effective_section(context.env, "provider")
    options = {
        name: {"options": {"apiKey": key}}
        for name, key in keys.items()
        if "apiKey" not in section(section(configured, name), "options")
    }
    content = merged(user_settings.inherited_content(context.env), {"provider": options})

    files = user_settings.config_files(context.env)
    readable = [path for file in files for path in _named_in(operators_json(file), file, context)]
    empty = context.file("opencode.json", "{}")
    substitutes = {file: file if file.is_file() else empty for file in files}
    return combined(
        Confinement(
            needs=Needs(readable=tuple(readable), substitutes=substitutes),
            env={CONTENT_VARIABLE: json.dumps(content)},
        ),
        login.shared_logins(context.env, logins.keys() - keys.keys()),
    )


def _in_closed_sandbox(context: LaunchContext, added: Mapping[str, str | None]) -> Confinement:
    variables = {**context.env, **{name: value for name, value in added.items() if value}}
    reaches = reach_providers(variables, context.request.model)
    as_written = [name for name, reach in reaches.items() if reach.options is None]
    parts = [reach.confinement for reach in reaches.values()]
    parts += [
        _settings_file(context, file, as_written) for file in user_settings.config_files(variables)
    ]
    parts += [
        _settings_variable(context, reaches, as_written),
        login.shared_logins(variables, as_written),
        Confinement(
            needs=Needs(readable=(catalogue_file(variables),)),
            env={"OPENCODE_DISABLE_MODELS_FETCH": "true", "OPENCODE_DISABLE_LSP_DOWNLOAD": "true"},
            credentials_inside=_mcp_credentials(variables),
        ),
    ]
    other_folder = home(variables) / ".opencode"
    if not other_folder.exists():  # it would load plug-ins from there, and wants this file in it
        substitutes = {other_folder: context.file(".gitignore", "").parent}
        parts.append(Confinement(needs=Needs(substitutes=substitutes)))
    return combined(*parts)


def _settings_file(context: LaunchContext, file: Path, as_written: list[str]) -> Confinement:
    """Shows a copy of the file, with keys only for the providers in `as_written`."""
    config = operators_json(file)
    if not config and read_settings(file) is None and file.stat().st_size:
        problem = f"{file} must be JSON, comments aside, so that its keys can be kept outside."
        raise CallError(problem, ErrorKind.FAILED)
    config = _without_keys(config, as_written)
    text = json.dumps(config)
    needs = Needs(
        readable=tuple(_named_in(config, file, context)),
        substitutes={file: context.file("opencode.json", text)},
    )
    return Confinement(needs=needs, secrets_inside=_references(text, "env"))


def _settings_variable(
    context: LaunchContext, reaches: Mapping[str, Reach], as_written: list[str]
) -> Confinement:
    """The operator's variable without its keys, and with the way to each provider."""
    config = _without_keys(user_settings.inherited_content(context.env), as_written)
    secrets = _references(json.dumps(config), "env")
    readable = tuple(_named_in(config, home(context.env) / CONTENT_VARIABLE, context))
    options = {name: {"options": each.options} for name, each in reaches.items() if each.options}
    config = merged(config, {"provider": options})
    env = {}
    redirects = {start: url for each in reaches.values() for start, url in each.redirects.items()}
    if redirects:
        plugin = plugin_file(context, "redirects.js")
        readable += (plugin,)
        config["plugin"] = [*config.get("plugin", ()), plugin.as_uri()]
        env["THREADHAND_REDIRECTS"] = json.dumps(redirects)
    env[CONTENT_VARIABLE] = json.dumps(config)
    return Confinement(needs=Needs(readable=readable), env=env, secrets_inside=secrets)


def _without_keys(config: Json, as_written: list[str]) -> Json:
    """The configuration without the options that may hold a key, but for those `as_written`."""
    providers = dict(section(config, "provider"))
    for name in providers.keys() - set(as_written):
        if options := section(section(providers, name), "options"):
            kept = {key: value for key, value in options.items() if key not in _OPTIONS_WITH_KEYS}
            providers[name] = providers[name] | {"options": kept}
    return config | {"provider": providers} if providers else config


def _named_in(config: Json, file: Path, context: LaunchContext) -> Iterator[Path]:
    """The files that a configuration includes, and its instructions, skills and plug-ins."""
    written = list(_references(json.dumps(config), "file"))
    written += _paths_among(config.get("instructions"), _FULL_PATH)
    written += _paths_among(section(config, "skills").get("paths"), _FULL_PATH)
    written += _paths_among(config.get("plugin"), (*_FULL_PATH, "."))  # or it names a package
    return (path_in_settings(path, file.parent, context.env) for path in written)


def _paths_among(entries: object, starts: tuple[str, ...]) -> list[str]:
    if not isinstance(entries, list):
        return []
    paths = [str(entry).removeprefix("file://") for entry in entries]
    return [path for path in paths if path.startswith(starts)]


def _references(text: str, kind: str) -> tuple[str, ...]:
    return tuple(name for found, name in REFERENCE.findall(text) if found == kind)


def _mcp_credentials(env: Mapping[str, str]) -> tuple[str, ...]:
    servers = user_settings.effective_section(env, "mcp")
    logins = (MCP_LOGINS,) if (xdg_folder(env, "DATA") / login.MCP_LOGINS_FILE).exists() else ()
    return (*servers_with_credentials(servers, "environment", "oauth"), *logins)
