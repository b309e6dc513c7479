"""Finds the key that Claude Code would use, wherever the operator keeps it."""

from __future__ import annotations

import subprocess
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field

from cachetools import TTLCache

from backends.agents.claude.login import has_subscription
from backends.agents.claude.user_files import UserFiles
from backends.errors import CallError
from backends.types import ErrorKind

API_KEY = "ANTHROPIC_API_KEY"
AUTH_TOKEN = "ANTHROPIC_AUTH_TOKEN"
SUBSCRIPTION_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
KEY_VARIABLES = (AUTH_TOKEN, API_KEY, SUBSCRIPTION_TOKEN)  # the first that is set counts

_HELPER_SECONDS = 60
_HELPER_KEY_SECONDS = 300  # for as long as Claude Code itself keeps one
_helpers_keys: TTLCache[tuple[str, str], str] = TTLCache(maxsize=16, ttl=_HELPER_KEY_SECONDS)
_one_helper_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Key:
    value: str = field(repr=False)
    variables: tuple[str, ...]  # under these, Claude Code sends it in the right headers


def find_key(files: UserFiles, env: Mapping[str, str]) -> Key | None:
    """None if it has no key, or would rather use its stored login. May run `apiKeyHelper`."""
    for name in (AUTH_TOKEN, API_KEY):
        if value := files.variables.get(name):
            holders = [each for each in (AUTH_TOKEN, API_KEY) if files.variables.get(each) == value]
            return Key(value, tuple(holders))
    if helper := files.setting("apiKeyHelper"):
        return Key(_helpers_key(str(helper), {**env, **files.variables}), (AUTH_TOKEN, API_KEY))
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
    """Whether a variable or a setting outranks any stored login."""
    in_variables = any(files.variables.get(name) for name in KEY_VARIABLES)
    return in_variables or bool(files.setting("apiKeyHelper"))


def _helpers_key(command: str, env: Mapping[str, str]) -> str:
    """The helper is the operator's own program, and needs the operator's files: it runs outside."""
    with _one_helper_at_a_time:
        whose = (command, env.get("HOME", ""))
        key = _helpers_keys.get(whose)
        if key is None:
            key = _helpers_keys[whose] = _run_helper(command, env)
        return key


def _run_helper(command: str, env: Mapping[str, str]) -> str:
    try:
        done = subprocess.run(
            ["/bin/sh", "-c", command],
            cwd="/",  # where it finds nothing that an agent wrote
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_HELPER_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        problem = f"took more than {_HELPER_SECONDS} s"
    else:
        key = done.stdout.decode(errors="replace").strip()
        if key and done.returncode == 0:
            return key
        problem = f"ended with status {done.returncode}" if done.returncode else "printed no key"
    raise CallError(
        f"The apiKeyHelper in Claude Code's settings {problem}. "
        "Run it as threadhand's user, in the root folder, to see why.",
        ErrorKind.AUTH,
    )
