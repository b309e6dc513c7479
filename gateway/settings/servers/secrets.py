"""Which values in MCP_CONFIG_FILE are masked: all but those that are plainly harmless.

Masking a harmless one, such as a folder or the name of a project, would garble every answer.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from backends.process.environment import names_a_secret
from gateway.settings.git_names import secrets_in

_URL = re.compile(r"[a-z][a-z0-9+.-]*://[^/?#\s]*(?P<path>[^?#\s]*)(?P<query>\S*)", re.IGNORECASE)
_AFTER_SCHEME = re.compile(r"\b(?:bearer|basic|token|bot|api-?key)\s+([^\s\"']+)", re.IGNORECASE)
_NAME_AND_VALUE = re.compile(r"-{0,2}(?P<name>[\w-]+)(?:=|:(?!//)\s*)(?P<value>.+)", re.DOTALL)
_QUOTED_NAME_AND_VALUE = re.compile(r'"([\w-]+)"\s*:\s*"([^"]+)"')
_ALSO_SECRET_NAME = re.compile(r"AUTHORIZATION|COOKIE|(?:^|_)(?:AUTH|PWD|SIG|SIGNATURE)$")
_HARMLESS_NAME = re.compile(
    r"(?:^|_)(?:ACCEPT|AGENT|DATABASE|DB|DIR|DOMAIN|EMAIL|ENV|ENVIRONMENT|FILE|HOME|HOST|LANG"
    r"|LEVEL|MODE|MODEL|NAME|NAMESPACE|OPTIONS|ORG|ORGANI[SZ]ATION|OWNER|PATH|PORT|PROFILE|PROJECT"
    r"|REGION|REPO|SITE|SLUG|TEAM|TIMEOUT|TOOLS|TOOLSETS|TYPE|TZ|USER|USERNAME|VERSION|WORKSPACE)"
    r"(?:_ID)?$"
)
_HARMLESS_VALUE = re.compile(
    r"[A-Za-z]?[a-z]{1,12}(?:, ?[a-z_]{1,20})*"  # a word, or a list of them
    r"|[0-9]{1,10}|[0-9]{1,4}(?:[.-][0-9]{1,4})+"  # a number, a date or a version
    r"|(?:application|text)/[a-z+-]+"
    r"|(?:[a-z0-9-]{1,20}\.)+[a-z]{2,8}(?::[0-9]+)?"  # a host
    r"|(?:~|\.\.?)/.*|(?:/[a-z0-9_.-]{1,20}){2,}/?"  # a path
)
# A part of a URL or of a value that is long, and mixes letters with digits.
_RANDOM_PART = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[\w=+%~-]{20,}")


def secrets_of_value(name: str, value: str) -> set[str]:
    """Of a variable or a header."""
    value = value.strip()
    if _URL.fullmatch(value) and not _names_a_secret(name):
        return secrets_of_url(value)
    found = set(_AFTER_SCHEME.findall(value))
    for inner_name, inner_value in _pairs_within(value):
        if _names_a_secret(inner_name) or _RANDOM_PART.fullmatch(inner_value):
            found.add(inner_value)
    if value and (_names_a_secret(name) or not _is_harmless(name, value)):
        found.add(value)
    return found


def secrets_of_url(url: str) -> set[str]:
    """Its password, and a key in its path or its query. The rest says where the server is."""
    parts = _URL.fullmatch(url)
    if not parts:
        return set()
    found = set(filter(_RANDOM_PART.fullmatch, parts["path"].split("/")))
    for pair in re.split("[?&#]", parts["query"]):
        name, _, value = pair.partition("=")
        if value and (_names_a_secret(name) or _RANDOM_PART.fullmatch(value)):
            found.add(value)
    return found | set(map(unquote, found)) | secrets_in(url)


def secrets_of_arguments(arguments: Sequence[str]) -> set[str]:
    """Those in URLs, and as in `--token x`, `--token=x` and `Authorization: Bearer x`."""
    found: set[str] = set()
    for before, argument in zip(["", *arguments], arguments, strict=False):
        name, value = before if before.startswith("-") else "", argument
        if pair := _NAME_AND_VALUE.fullmatch(argument):
            name, value = pair["name"], pair["value"]
        is_secret = _names_a_secret(name) and not value.startswith("--")
        found |= secrets_of_value(name, value) if is_secret else secrets_of_url(value)
    return found


def _pairs_within(value: str) -> Iterator[tuple[str, str]]:
    """A value may be JSON, or a list such as `user=me; password=x`."""
    yield from _QUOTED_NAME_AND_VALUE.findall(value)
    for part in value.split(";"):
        if pair := _NAME_AND_VALUE.fullmatch(part.strip()):
            yield pair["name"], pair["value"]


def _names_a_secret(name: str) -> bool:
    name = _as_variable(name)
    return names_a_secret(name) or bool(_ALSO_SECRET_NAME.search(name))


def _is_harmless(name: str, value: str) -> bool:
    if _HARMLESS_NAME.search(_as_variable(name)) or _HARMLESS_VALUE.fullmatch(value):
        return True
    folder = os.path.dirname(value)
    return value.startswith("/") and os.path.exists(value if folder == "/" else folder)


def _as_variable(name: str) -> str:
    """`X-Api-Key`, `--api-key` and `apiKey` all end in `API_KEY`."""
    return re.sub(r"-|(?<=[a-z])(?=[A-Z])", "_", name).upper()
