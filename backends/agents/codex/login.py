"""Codex's stored logins: its own in `auth.json`, and those to MCP servers."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from backends.cli.confined.confinement import LoginFile
from backends.cli.confined.logins import with_fields
from backends.cli.records import Json, json_record

AUTH_FILE = "auth.json"
MCP_LOGINS_FILE = ".credentials.json"
_KEY = "OPENAI_API_KEY"


def read_login(home: Path) -> Json:
    """The content of `auth.json`. Empty if nobody has logged in."""
    with suppress(OSError):
        return json_record((home / AUTH_FILE).read_bytes()) or {}
    return {}


def stored_key(login: Json) -> str:
    """The API key, if that is how it is logged in."""
    key = login.get(_KEY)
    return key if isinstance(key, str) and login.get("auth_mode") in (None, "apikey") else ""


def login_with_key(key: str) -> Json:
    return {"auth_mode": "apikey", _KEY: key}


def subscription_login(home: Path) -> LoginFile:
    return LoginFile(
        state=home,
        name=AUTH_FILE,
        for_sandbox=lambda login: login | {_KEY: None},  # a subscription may come with a key too
        with_refreshed_tokens=_with_refreshed_subscription,
    )


def mcp_logins(home: Path) -> LoginFile:
    return LoginFile(
        state=home,
        name=MCP_LOGINS_FILE,
        for_sandbox=dict,
        with_refreshed_tokens=_with_refreshed_mcp,
    )


def _with_refreshed_subscription(original: Json, copy: Json) -> Json:
    """Takes only the tokens. The account's id stays, so another account's tokens are useless."""
    tokens = with_fields(
        original["tokens"], copy["tokens"], "id_token", "access_token", "refresh_token"
    )
    return with_fields(original, copy, "last_refresh") | {"tokens": tokens}


def _with_refreshed_mcp(original: Json, copy: Json) -> Json:
    return {
        server: with_fields(
            login, copy.get(server, {}), "access_token", "refresh_token", "expires_at"
        )
        for server, login in original.items()
    }
