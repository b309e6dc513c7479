"""The operator's own files for Claude Code, and the copies of them that a sandbox shows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from backends.agents.claude.environment import config_folder, global_config_file, login_folder
from backends.cli.confined.shown_files import with_link_targets
from backends.cli.json_settings import operators_json, section
from backends.cli.records import Json

LOGIN_FILE = ".credentials.json"
MANAGED_SETTINGS = Path("/etc/claude-code/managed-settings.json")
# Of the config folder, only these are shown. The rest is transcripts, history and logins.
_SHARED = (
    "agents",
    "commands",
    "hooks",
    "keybindings.json",
    "output-styles",
    "plugins/cache",
    "plugins/installed_plugins.json",
    "plugins/known_marketplaces.json",
    "plugins/marketplaces",
    "rules",
    "scripts",
    "skills",
    "workflows",
)
_SHARED_CONFIG = ("mcpServers", "oauthAccount", "theme", "editorMode", "autoCompactEnabled")
# Marks its introductions as seen. It cannot do so itself, since the copy is read-only, and so would
# show them each time in a terminal.
_NO_INTRODUCTIONS = {"hasCompletedOnboarding": True, "fullscreenUpsellSeenCount": 99}
_SHARED_PROJECT_CONFIG = (
    "mcpServers",
    "disabledMcpServers",
    "enabledMcpjsonServers",
    "disabledMcpjsonServers",
    "hasTrustDialogAccepted",
)


@dataclass(frozen=True, repr=False)
class UserFiles:
    """What the operator's files for Claude Code hold."""

    settings: Mapping[Path, Json]  # of two files, the later one counts
    config: Json  # `.claude.json`
    login: Json
    # The inherited variables, with those of the settings laid over them as Claude Code does it.
    variables: Mapping[str, str]

    def setting(self, name: str) -> object:
        values = [each[name] for each in self.settings.values() if name in each]
        return values[-1] if values else None


def read_user_files(env: Mapping[str, str]) -> UserFiles:
    user_settings = config_folder(env) / "settings.json"
    settings = {user_settings: operators_json(user_settings)}
    if managed := operators_json(MANAGED_SETTINGS):
        settings[MANAGED_SETTINGS] = managed
    config = operators_json(global_config_file(env))
    variables = dict(env)
    for each in (config, *settings.values()):
        variables |= variables_in(each)
    return UserFiles(settings, config, operators_json(login_folder(env) / LOGIN_FILE), variables)


def variables_in(content: Json) -> dict[str, str]:
    return {name: str(value) for name, value in section(content, "env").items()}


def shared_paths(env: Mapping[str, str]) -> tuple[Path, ...]:
    """The operator's instructions, skills, agents, commands and plug-ins."""
    folder = config_folder(env)
    instructions = sorted(folder.glob("*.md"))  # CLAUDE.md, and the files that it may import
    return with_link_targets([*instructions, *(folder / name for name in _SHARED)])


def config_copy(config: Json, projects: list[Path]) -> Json:
    """`.claude.json` without its key, its history, and what it says of other projects."""
    copy = _only(_SHARED_CONFIG, config)
    copy |= _NO_INTRODUCTIONS
    known = section(config, "projects")
    copy["projects"] = {
        str(path): _only(_SHARED_PROJECT_CONFIG, section(known, str(path))) for path in projects
    }
    return copy


def _only(names: tuple[str, ...], content: Json) -> Json:
    return {name: content[name] for name in names if name in content}
