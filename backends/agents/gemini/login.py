"""How Gemini logs in from a closed sandbox. An API key stays outside."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from backends.agents.gemini import files
from backends.agents.gemini.stored_key import CREDENTIALS_FILE, stored_key
from backends.cli.confined.clouds import google_login, vertex_host
from backends.cli.confined.confinement import Confinement, LoginFile, combined
from backends.cli.confined.model_server import may_hold_a_key, model_server
from backends.cli.json_settings import section
from backends.cli.records import Json
from backends.sandbox import Needs

_BY_KEY = "gemini-api-key"
_BY_ACCOUNT = "oauth-personal"
_BY_MACHINE = ("compute-default-credentials", "cloud-shell")
_VERTEX = "vertex-ai"

_GEMINI_URL = "https://generativelanguage.googleapis.com"
_CODE_ASSIST_URL = "https://cloudcode-pa.googleapis.com"
_TOKEN_HOST = "oauth2.googleapis.com"
_METHODS = ("generateContent", "streamGenerateContent", "countTokens", "batchEmbedContents")
_PATHS = tuple(f"/v1*/models/*:{method}" for method in _METHODS)
_ACCOUNT_FILES = ("oauth_creds.json", "google_accounts.json")


def login_type(settings: Json, variables: Mapping[str, str]) -> str | None:
    """The way to log in that the settings name, or else that the variables imply."""
    if chosen := section(section(settings, "security"), "auth").get("selectedType"):
        return str(chosen)
    if variables.get("GEMINI_API_KEY"):
        return _BY_KEY
    if variables.get("GOOGLE_GENAI_USE_GCA") == "true":
        return _BY_ACCOUNT
    if variables.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        return _VERTEX
    return None


def account_files(user_folder: Path, *, shown: bool) -> tuple[LoginFile, ...]:
    """The files of a Google account's login. Unless they are `shown`, their copies are empty.

    Google's refresh token can be used many times, so each copy refreshes by itself. Nothing is
    copied back, and so no agent can log the operator in to another account.
    """
    return tuple(
        LoginFile(
            state=user_folder,
            name=name,
            for_sandbox=lambda content: content if shown else {},
            with_refreshed_tokens=lambda original, copy: original,
        )
        for name in _ACCOUNT_FILES
    )


def closed_login(kind: str | None, variables: Mapping[str, str]) -> Confinement:
    """What a closed sandbox needs for this way to log in. `kind` is from `login_type`."""
    user_folder = files.user_folder(variables)
    logins = account_files(user_folder, shown=kind == _BY_ACCOUNT)
    if kind == _BY_ACCOUNT or kind in _BY_MACHINE:
        way_in = _by_account(variables)
    elif kind == _VERTEX:
        way_in = _vertex(variables)
    else:
        key = variables.get("GEMINI_API_KEY") or stored_key(user_folder)
        key = key or variables.get("GOOGLE_API_KEY", "")
        url = variables.get("GOOGLE_GEMINI_BASE_URL") or _GEMINI_URL
        way_in = _through_relay(url, key, "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY")
    header_names = re.findall(r"([\w-]+):", variables.get("GEMINI_CLI_CUSTOM_HEADERS", ""))
    has_secret_header = any(map(may_hold_a_key, header_names))
    headers = ("the headers in GEMINI_CLI_CUSTOM_HEADERS",) if has_secret_header else ()
    return combined(way_in, Confinement(logins=logins, credentials_inside=headers))


def _by_account(variables: Mapping[str, str]) -> Confinement:
    url = variables.get("CODE_ASSIST_ENDPOINT") or _CODE_ASSIST_URL
    named = variables.get("GOOGLE_APPLICATION_CREDENTIALS")
    readable = [Path(named)] if named else []
    if variables.get("GEMINI_FORCE_ENCRYPTED_FILE_STORAGE") == "true":
        readable.append(files.user_folder(variables) / CREDENTIALS_FILE)
    return combined(
        Confinement(needs=model_server("gemini", url, "", ()).needs),
        Confinement(
            needs=Needs(readable=tuple(readable), hosts=(_TOKEN_HOST,)),
            secrets_inside=("GOOGLE_CLOUD_ACCESS_TOKEN",),
            credentials_inside=("the Google account's login",),
        ),
    )


def _vertex(variables: Mapping[str, str]) -> Confinement:
    key = variables.get("GOOGLE_API_KEY", "")
    location = variables.get("GOOGLE_CLOUD_LOCATION")
    # With a key it calls the global server, unless the location is a group of regions.
    host = vertex_host(location if not key or location in ("us", "eu") else None)
    url = variables.get("GOOGLE_VERTEX_BASE_URL")
    if key or url:
        relayed = _through_relay(
            url or f"https://{host}", key, "GOOGLE_VERTEX_BASE_URL", "GOOGLE_API_KEY"
        )
        return relayed if key else combined(relayed, google_login(variables))
    return combined(Confinement(needs=Needs(hosts=(host,))), google_login(variables))


def _through_relay(url: str, key: str, url_variable: str, key_variable: str) -> Confinement:
    server = model_server("gemini", url, key, _PATHS)
    env = {url_variable: server.url, key_variable: server.key or None}
    return Confinement(needs=server.needs, env=env)
