"""Finds variables that are none of our settings, but were probably meant as one."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from gateway.settings.settings import Settings
from gateway.settings.variables import DEPRECATED_CLI_PATH, NAMES
from gateway.text import nearest

_KNOWN_NAMES = (*NAMES, DEPRECATED_CLI_PATH)
# The names that a typo is compared with. DISCORD_GUILDS is left out, since an env file that is
# shared with another bot often has DISCORD_GUILD or DISCORD_GUILD_ID.
_OURS_ALONE = tuple(name for name in _KNOWN_NAMES if name != "DISCORD_GUILDS")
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
    "NETWORK_ALLOW",
    "SANDBOX",
    "SELF_APPROVAL",
]
# So would these. But other programs have names very like them, so a near miss only warns.
_COMMON_LIMITS = [
    "APPROVAL_TIMEOUT_SECONDS",
    "BACKEND_MAX_TURNS",
    "DISCORD_GUILDS",
    "QUERY_TIMEOUT_MS",
    "RETENTION_DAYS",
]
_DISTINCT_PREFIXES = ("ALLOWED_", "BUDGET_", "DENY_", "FORBIDDEN_")
_TYPO_SIMILARITY_IN_ENVIRONMENT = 0.9
_TYPO_SIMILARITY_IN_FILE = 0.85

_PROHIBITION = re.compile(r"(?:DENY|DENIED|DISALLOW(?:ED)?|FORBID(?:DEN)?|BLOCK(?:ED)?)_(\w+)")
_SETTING_THAT_FORBIDS = {
    "DENY_RULES": ("RULES", "TOOLS", "COMMANDS"),
    "FORBIDDEN_GLOBS": ("GLOBS", "FILES", "PATHS"),
    "ALLOWED_USERS": ("USERS",),
    "ALLOWED_CHANNELS": ("CHANNELS",),
    "ALLOWED_BACKENDS": ("BACKENDS",),
}
_WORD_ENDING = re.compile(r"(?:IED|ED|(?<=D)DEN|(?<=ALLOW)LIST|S|Y)$")
_UNITS_AND_PLATFORMS = ("USD", "MS", "SECONDS", "MINUTES", "DAYS", "SLACK", "DISCORD")


def misspelt_names(settings: Settings, in_file: Collection[str]) -> dict[str, str]:
    """Maps each name that must be a mistake to the setting that was probably meant.

    The environment is full of other programs' variables, so there only a very near miss of a
    limit counts. In the env file, a near miss of any setting does.
    """
    found = {}
    for name in _unknown_names(settings):
        meant = nearest(name, _OURS_ALONE, _TYPO_SIMILARITY_IN_FILE) if name in in_file else None
        meant = meant or nearest(name, _LIMITS, _TYPO_SIMILARITY_IN_ENVIRONMENT)
        if meant:
            # DISALLOWED_TOOLS is near to ALLOWED_TOOLS, and means the opposite.
            found[name] = _setting_for_prohibition(name) or meant
        elif meant := _unset_limit_in_other_words(name, settings):
            found[name] = meant
    return found


def ignored_names(settings: Settings, in_file: Collection[str]) -> Iterator[str]:
    """A warning for each name that could be meant for us, or for another program."""
    for name in _unknown_names(settings):
        if _is_harmless(name, settings):
            continue
        where = f" in {settings.env_file}" if name in in_file else ""
        ignored = f"{name}{where} is not a setting, and is ignored."
        if meant := _setting_for_prohibition(name) or _unset_limit_like(name, settings):
            yield f"{ignored} Did you mean {meant}?"
        elif name in in_file and name.startswith(_OUR_PREFIXES):
            yield ignored


def _unknown_names(settings: Settings) -> list[str]:
    known = {*_KNOWN_NAMES, *settings.agent_env, *settings.server_file.variables}
    return [name for name in settings.environ if name not in known]


def _is_harmless(name: str, settings: Settings) -> bool:
    """It is empty, which counts as unset, or a prefix in AGENT_ENV says that it is for agents."""
    is_for_agents = any(fnmatchcase(name, entry) for entry in settings.agent_env)
    return is_for_agents or not settings.environ[name].strip()


def _setting_for_prohibition(name: str) -> str | None:
    if match := _PROHIBITION.fullmatch(name):
        for setting, things in _SETTING_THAT_FORBIDS.items():
            if match[1] in things:
                return setting
    return None


def _unset_limit_in_other_words(name: str, settings: Settings) -> str | None:
    """The unset limit that the name surely means, as DENIED_RULES or THREADHAND_SANDBOX do."""
    if _is_harmless(name, settings):
        return None
    for limit in _unset(_LIMITS, settings):
        can_only_be_ours = name.startswith("THREADHAND_") or limit.startswith(_DISTINCT_PREFIXES)
        if can_only_be_ours and _stems(name) == _stems(limit):
            return limit
    return None


def _unset_limit_like(name: str, settings: Settings) -> str | None:
    """The unset limit that the name may mean, as DAILY_BUDGET or SLACK_ALLOWED_CHANNELS may."""
    for limit in _unset(_LIMITS + _COMMON_LIMITS, settings):
        if _stems(name, _UNITS_AND_PLATFORMS) == _stems(limit, _UNITS_AND_PLATFORMS):
            return limit
    return nearest(name, _unset(_COMMON_LIMITS, settings), _TYPO_SIMILARITY_IN_ENVIRONMENT)


def _unset(limits: list[str], settings: Settings) -> list[str]:
    """Those that are not set. Beside one that is set, a similar name does no harm."""
    return [limit for limit in limits if not settings.environ.get(limit, "").strip()]


def _stems(name: str, left_out: Collection[str] = ()) -> set[str]:
    """The name's words without their endings, so that DENIED_RULES equals DENY_RULE."""
    words = set(name.upper().split("_")) - {"THREADHAND", *left_out}
    return {_WORD_ENDING.sub("", word) for word in words}
