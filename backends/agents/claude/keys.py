"""Finds the key that Claude Code would use, wherever the operator keeps it."""

from __future__ import annotations

from dataclasses import dataclass, field

from backends.agents.claude.login import has_subscription
from backends.agents.claude.user_files import UserFiles
from backends.cli.confined.key_commands import key_from_command

API_KEY = "ANTHROPIC_API_KEY"
AUTH_TOKEN = "ANTHROPIC_AUTH_TOKEN"
SUBSCRIPTION_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
KEY_VARIABLES = (AUTH_TOKEN, API_KEY, SUBSCRIPTION_TOKEN)  # the first that is set counts


@dataclass(frozen=True)
class Key:
    value: str = field(repr=False)
    variables: tuple[str, ...]  # under these, Claude Code sends it in the right headers


def find_key(files: UserFiles) -> Key | None:
    """The key. None if there is none, or if its stored login counts. May run `apiKeyHelper`."""
    for name in (AUTH_TOKEN, API_KEY):
        if value := files.variables.get(name):
            holders = [each for each in (AUTH_TOKEN, API_KEY) if files.variables.get(each) == value]
            return Key(value, tuple(holders))
    if helper := files.setting("apiKeyHelper"):
        setting = "The apiKeyHelper in Claude Code's settings"
        return Key(key_from_command(setting, str(helper), files.variables), (AUTH_TOKEN, API_KEY))
    if value := files.variables.get(SUBSCRIPTION_TOKEN):
        return Key(value, (SUBSCRIPTION_TOKEN,))
    return stored_key(files)


def stored_key(files: UserFiles) -> Key | None:
    """The key that a login to the Console has left in `.claude.json`, if that is the one in use."""
    value = files.config.get("primaryApiKey")
    if not value or names_a_key(files) or has_subscription(files.login):
        return None
    return Key(str(value), (API_KEY,))


def names_a_key(files: UserFiles) -> bool:
    """Whether a variable or a setting gives a key, which then outranks any stored login."""
    in_variables = any(files.variables.get(name) for name in KEY_VARIABLES)
    return in_variables or bool(files.setting("apiKeyHelper"))
