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
_URL_WITHIN = re.compile(r"\b[a-z][a-z0-9+.-]{0,30}://[^\s\"']+", re.IGNORECASE)
_SCHEME = r"(?:bearer|basic|token|bot|api-?key)\s+"
_WORD = r"[^\s\"'$][^\s\"']*"  # one that starts with `$` is a shell's variable
_AFTER_SCHEME = re.compile(rf"\b{_SCHEME}({_WORD})", re.IGNORECASE)
# `name=value`, `name: value` or `--name value`. The value may be such a pair itself.
_PAIR_WITHIN = re.compile(
    r"(?<![\w-])(?P<name>[\w-]+(?=[=:])|--[\w-]+(?=\s))[=:\s]\s*[\"']?"
    rf"(?!{_SCHEME}|--|//)(?=(?P<value>[^\s\"';&$][^\s\"';&]*))",
    re.IGNORECASE,
)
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
# Stricter, since an argument or a part with dots may as well be the name of a package or a file.
_LOOKS_LIKE_A_KEY = re.compile(
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"  # a UUID
    r"|(?=.*[0-9])(?=.*[A-Za-z])(?=.*[A-Za-z0-9]{20})\w[\w=+%~./-]*"
)


def secrets_of_value(name: str, value: str) -> set[str]:
    """What to mask in the value of a variable or a header."""
    value = value.strip()
    if _URL.fullmatch(value) and not _names_a_secret(name):
        return secrets_of_url(value)
    found = _secrets_within(value)
    if value and (_names_a_secret(name) or not _is_harmless(name, value)):
        found.add(value)
    return found


def secrets_of_url(url: str) -> set[str]:
    """Its password, and a key in its path or its query. The rest says where the server is."""
    parts = _URL.fullmatch(url)
    if not parts:
        return set()
    found = set(filter(_is_random, parts["path"].split("/")))
    for pair in re.split("[?&#]", parts["query"]):
        name, _, value = pair.partition("=")
        if value and (_names_a_secret(name) or _is_random(value)):
            found.add(value)
    return found | set(map(unquote, found)) | secrets_in(url)


def secrets_of_arguments(arguments: Sequence[str]) -> set[str]:
    """Most are harmless, so one is masked only if its name or its look says so."""
    found: set[str] = set()
    for before, argument in zip(["", *arguments], arguments, strict=False):
        name, value = before if before.startswith("-") else "", argument
        if pair := _NAME_AND_VALUE.fullmatch(argument):
            name, value = pair["name"], pair["value"]
        is_named = _names_a_secret(name) and not value.startswith("--")
        if is_named or _LOOKS_LIKE_A_KEY.fullmatch(value):
            found |= secrets_of_value(name, value)
        found |= _secrets_within(argument)
    return found


def _secrets_within(text: str) -> set[str]:
    """The secrets inside a text such as JSON, a header, a command line or `user=me; password=x`."""
    found = set(_AFTER_SCHEME.findall(text))
    for url in _URL_WITHIN.findall(text):
        found |= secrets_of_url(url)
    for name, value in _PAIR_WITHIN.findall(text):
        if _names_a_secret(name):
            found.add(value)
    for name, value in _fields_of(text):
        if _names_a_secret(name) or (_is_random(value) and not _is_harmless(name, value)):
            found.add(value)
    return found


def _fields_of(text: str) -> Iterator[tuple[str, str]]:
    """The names and values in JSON, or in a list with semicolons. A value may hold spaces."""
    yield from _QUOTED_NAME_AND_VALUE.findall(text)
    for part in text.split(";"):
        if pair := _NAME_AND_VALUE.fullmatch(part.strip()):
            yield pair["name"], pair["value"]


def _is_random(part: str) -> bool:
    return bool(_RANDOM_PART.fullmatch(part) or _LOOKS_LIKE_A_KEY.fullmatch(part))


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
