"""Finds the mistakes that no single value shows: misspelt names, and settings that conflict."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from gateway.masking import Masker
from gateway.settings.errors import SettingsError
from gateway.settings.settings import Settings
from gateway.settings.text_files import read_text
from gateway.settings.variables import DEPRECATED_CLI_PATH, NAMES
from gateway.text import nearest

_KNOWN_NAMES = (*NAMES, DEPRECATED_CLI_PATH)
_OUR_PREFIXES = ("AGENT_", "ALLOW", "APPROV", "BACKEND_", "BUDGET_", "DENY_", "FORBID", "WORKTREE")

# Left unset by a typo, each of these would allow more than was meant.
_LIMITS = [name for name in NAMES if name.startswith(("ALLOWED_", "BUDGET_", "MAX_"))] + [
    "AGENT_ACCESS",
    "AGENT_BACKEND",
    "APPROVERS",
    "CHECK_COMMAND",
    "CONFIG_FILE",
    "DENY_RULES",
    "FORBIDDEN_GLOBS",
    "SANDBOX",
    "SELF_APPROVAL",
]
_TYPO_SIMILARITY_IN_ENVIRONMENT = 0.9
_TYPO_SIMILARITY_IN_FILE = 0.85

_LISTS_OF_IDS = ("ALLOWED_USERS", "ALLOWED_CHANNELS", "APPROVERS", "ADMINS")
_LOOKS_LIKE_ID = re.compile(r"\*|[A-Z0-9_]+")  # Slack's are capitals and digits, Discord's digits


def misspelt_names(
    in_environment: Iterable[str], in_file: Iterable[str], for_agents: tuple[str, ...]
) -> dict[str, str]:
    """Maps each name that looks like a typo to the setting that was probably meant.

    The environment is full of other programs' variables, so there only a very near miss of a
    limit counts. In the env file, a near miss of any setting does.
    """

    def near_misses(names: Iterable[str], of: Iterable[str], similarity: float) -> dict[str, str]:
        found = {}
        for name in names:
            if name in _KNOWN_NAMES or name in for_agents:
                continue
            if meant := nearest(name, of, similarity):
                found[name] = meant
        return found

    misspelt = near_misses(in_environment, _LIMITS, _TYPO_SIMILARITY_IN_ENVIRONMENT)
    misspelt |= near_misses(in_file, _KNOWN_NAMES, _TYPO_SIMILARITY_IN_FILE)
    return misspelt


def unknown_names(in_file: Iterable[str], for_agents: tuple[str, ...]) -> list[str]:
    """The names that start as our settings do, but are none."""
    return [
        name
        for name in in_file
        if name.startswith(_OUR_PREFIXES) and name not in NAMES and name not in for_agents
    ]


def names_in_place_of_ids(settings: Settings) -> Iterator[str]:
    """A warning for each entry that looks like a name, since it would match nobody."""
    for variable in _LISTS_OF_IDS:
        for entry in getattr(settings, variable.lower()):
            if not _LOOKS_LIKE_ID.fullmatch(entry):
                shown = Masker(settings.secrets()).mask(entry)
                yield f"{variable}: {shown!r} looks like a name. Copy the id from Slack or Discord."


def conflicts(settings: Settings, *, serving: bool) -> Iterator[str]:
    """The problems of values that are valid alone, but not with each other or with the disk."""
    if settings.slack_bot_token.startswith("xapp-"):
        yield "SLACK_BOT_TOKEN: holds an app-level token. The bot token starts with xoxb-."
    if settings.slack_app_token.startswith("xox"):
        yield "SLACK_APP_TOKEN: holds a bot or user token. The app-level one starts with xapp-."
    for name in settings.backend_fallbacks:
        if settings.allowed_backends and name not in settings.allowed_backends:
            yield f"BACKEND_FALLBACKS: {name} is not in ALLOWED_BACKENDS. Add it, or drop it."
    if os.path.exists(settings.data_dir) and not os.path.isdir(settings.data_dir):
        yield f"DATA_DIR: {settings.data_dir} is not a directory."

    # An unusable file is reported and then left out, so that it hides no other problem.
    if settings.system_prompt_file:
        try:
            read_text(settings.system_prompt_file)
        except SettingsError as error:
            yield f"SYSTEM_PROMPT_FILE: {error}"
            settings = _without(settings, "system_prompt_file")
    try:
        settings.policies()
    except SettingsError as error:
        yield from error.problems
        settings = _without(settings, "config_file")

    # A channel's own workspace fails only that channel. With workers, it is on their disks.
    workspace = settings.workspace_dir
    if workspace and not settings.temporal_address and not os.path.isdir(workspace):
        yield f"WORKSPACE_DIR: {workspace} is not a directory. Create it, or correct the path."
    if serving:
        yield from settings.serve_problems()


def _without(settings: Settings, file_field: str) -> Settings:
    """Not `model_copy`, which would keep what the settings have already read from the file."""
    fields = dict(settings)
    fields[file_field] = None
    return Settings.model_construct(**fields)
