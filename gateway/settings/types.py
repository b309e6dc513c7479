"""The kinds of value that a setting can have, read as people type them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from backends.registry import backend_names, resolve_backend_name
from backends.types import Access
from gateway.model.hosts import HostPattern
from gateway.model.timing import zone_named
from gateway.settings import git_names, globs, lists, rules
from gateway.settings.errors import suggest
from gateway.text import nearest

_MISSPELT_TOOL_SIMILARITY = 0.75

_PRINTABLE_ASCII_WITHOUT_SPACES = re.compile(r"[!-~]*")
# Such as 1,500 and 600.000, but not 1.255: only a third decimal of 0 looks like thousands.
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2}(?:\.\d\d0|,\d{3})")
_NOT_ONE_PERSON = (
    "is not one person's id. A turn uses one person's rights and budget, so a group, a name or * "
    "will not do."
)
_NOT_AN_ID = "is not an id. Copy the id from Slack or Discord: names do not work."
_NOT_A_REPOSITORY_NAME = (
    "is not a name that can be typed in chat. Use up to 64 letters, digits, dots, hyphens and "
    "underscores, with a letter or a digit at each end."
)
_NOT_A_GUILD_ID = "is not a server's id. Use Copy Server ID, in Discord's Developer Mode."


def absolute(path: Path) -> Path:
    """Expands `~` and starts at the working directory, but leaves symbolic links as they are."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def _one_of(*names: str, aliases: Mapping[str, str] | None = None) -> BeforeValidator:
    """Accepts one of the names or their aliases in any case, and `_` in place of `-`."""

    def pick(value: object) -> str:
        word = str(value).strip().lower()
        if aliases and word in aliases:
            word = aliases[word]
        word = word.replace("_", "-")
        if word not in names:
            raise ValueError(f"{str(value)!r} is not known. {suggest(word, names)}")
        return word

    return BeforeValidator(pick)


def _split_by(split: Callable[[str], tuple[str, ...]]) -> BeforeValidator:
    """Turns a text into a tuple. A list from YAML or from Python is left as it is."""
    return BeforeValidator(lambda value: split(value) if isinstance(value, str) else value)


def _each_read_by(read: Callable[[str], Iterable[str]]) -> AfterValidator:
    """Reads each item with `read`, which may give several. The first mistake is reported."""

    def read_all(items: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(found for item in items for found in read(item)))

    return AfterValidator(read_all)


def _matching(pattern: str, complaint: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} {complaint}")
        return value

    return AfterValidator(check)


def _url_with_scheme(secure: str, plain: str) -> AfterValidator:
    def check(value: str) -> str:
        if value and not _is_url(value, schemes=(secure, plain)):
            raise ValueError(f"should be a URL that starts with {secure}:// or {plain}://.")
        return value

    return AfterValidator(check)


def _is_url(text: str, schemes: Sequence[str]) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in schemes and bool(parts.hostname) and parts.port != 0
    except ValueError:  # reading `port` raises it too, if that is no number or out of range
        return False


def _backend_name(value: str) -> str:
    try:
        return resolve_backend_name(value)
    except ValueError:
        raise ValueError(f"{value!r} is not a backend. {suggest(value, backend_names())}") from None


def _backend_words(text: str) -> tuple[str, ...]:
    """Docker leaves `""` as a value, and an empty name would stand for the default backend."""
    return tuple(word for word in lists.words(text) if word)


def _host_patterns(text: str) -> tuple[str, ...]:
    return (str(HostPattern.parse(text)),) if text else ()


def _path_phrases(text: str) -> tuple[str, ...]:
    """Docker leaves `""` as a value, and an empty path would stand for the working directory."""
    return tuple(phrase for phrase in lists.phrases(text) if phrase)


def _token(value: str) -> str:
    if not _PRINTABLE_ASCII_WITHOUT_SPACES.fullmatch(value):
        raise ValueError("holds a space or a character that no token has. Paste it again.")
    return value


def _tool(value: str) -> str:
    """Agents have tools that we do not know, so only a near miss is taken for a mistake."""
    name, bracket, rest = value.partition("(")
    known = nearest(name, rules.TOOLS, cutoff=_MISSPELT_TOOL_SIMILARITY)
    if known is None:
        return value
    if known.lower() != name.lower():
        raise ValueError(f"{name!r} is not a tool. Did you mean {known}?")
    return known + bracket + rest


def _time_zone(name: str) -> str:
    return zone_named(name).key


def _empty_if_any(ids: tuple[str, ...]) -> tuple[str, ...]:
    """`*` allows every channel, which is what an empty list means."""
    return () if "*" in ids else ids


def _without_dollar_sign(value: object) -> str:
    return str(value).removeprefix("$")


def _with_one_reading(value: object) -> object:
    """Refuses a number such as `1,500` or `600.000`, which may mean thousands or decimals."""
    text = str(value).strip()
    if _THOUSANDS_OR_DECIMALS.fullmatch(text):
        whole, rest = re.split("[.,]", text)
        as_decimal = f"{whole}.{rest}".rstrip("0").rstrip(".")
        raise ValueError(f"{text!r} has two readings. Write {whole}{rest} or {as_decimal}.")
    return value


# Single values. Tokens and URLs, which can hold a password, are kept out of `repr`.
Backend = Annotated[str, AfterValidator(_backend_name)]
ChannelId = Annotated[str, _matching(r"[CDG][A-Z0-9_]+|[0-9]+", _NOT_AN_ID)]
PersonId = Annotated[str, _matching(r"[UW][A-Z0-9_]+|[0-9]+", _NOT_ONE_PERSON)]
Token = Annotated[str, AfterValidator(_token), Field(repr=False)]
HttpUrl = Annotated[str, _url_with_scheme("https", "http"), Field(repr=False)]
SocketUrl = Annotated[str, _url_with_scheme("wss", "ws"), Field(repr=False)]
Location = Annotated[Path, AfterValidator(absolute)]
RepositoryName = Annotated[str, _matching(r"[^\W_](?:[\w.-]{0,62}[^\W_])?", _NOT_A_REPOSITORY_NAME)]
RemoteUrl = Annotated[str, AfterValidator(git_names.remote_url)]
TimeZone = Annotated[str, AfterValidator(_time_zone)]
BranchName = Annotated[str, AfterValidator(git_names.branch_name)]

# Numbers.
_ONE_READING = BeforeValidator(_with_one_reading)
_DOLLAR_SIGN = BeforeValidator(_without_dollar_sign)
Count = Annotated[int, Field(ge=0), _ONE_READING]
Positive = Annotated[int, Field(gt=0), _ONE_READING]
Port = Annotated[int, Field(ge=1, le=65_535), _ONE_READING]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), _ONE_READING]
Duration = Annotated[float, Field(gt=0, allow_inf_nan=False), _ONE_READING]
Dollars = Annotated[Amount, _DOLLAR_SIGN]
Rate = Annotated[float, Field(ge=0, allow_inf_nan=False), _DOLLAR_SIGN]  # 1.250 is a usual price

# Choices.
_WORDS_FOR_TRUE = dict.fromkeys(("1", "yes", "y", "on"), "true")
_WORDS_FOR_FALSE = dict.fromkeys(("0", "no", "n", "off"), "false")
Flag = Annotated[bool, _one_of("true", "false", aliases=_WORDS_FOR_TRUE | _WORDS_FOR_FALSE)]
AccessLevel = Annotated[Access, _one_of(*Access, aliases={"readonly": "read-only"})]
SessionScope = Annotated[Literal["channel", "thread"], _one_of("channel", "thread")]
WorktreeUse = Annotated[Literal["off", "threads", "all"], _one_of("off", "threads", "all")]
Following = Annotated[Literal["off", "notify", "fix"], _one_of("off", "notify", "fix")]
BackendMode = Annotated[Literal["live", "oneshot"], _one_of("live", "oneshot")]
SandboxKind = Annotated[Literal["off", "bubblewrap"], _one_of("off", "bubblewrap")]
ModelHint = Annotated[
    Literal["cheap", "balanced", "strong"], _one_of("cheap", "balanced", "strong")
]
LogFormat = Annotated[Literal["console", "json"], _one_of("console", "json")]
LogLevel = Annotated[
    str, _one_of("debug", "info", "warning", "error", "critical", aliases={"warn": "warning"})
]

# Lists.
_LIST_OF_WORDS = _split_by(lists.words)
_LIST_OF_PHRASES = _split_by(lists.phrases)
_Id = Annotated[str, _matching(r"\*|[\w-]+", _NOT_AN_ID)]
_GuildId = Annotated[str, _matching(r"[0-9]{1,20}", _NOT_A_GUILD_ID)]
_VariableName = Annotated[str, _matching(r"\w+\*?", "is not a variable name.")]
_Tool = Annotated[str, AfterValidator(_tool)]
Backends = Annotated[tuple[Backend, ...], _split_by(_backend_words)]
Ids = Annotated[tuple[_Id, ...], _LIST_OF_WORDS]
ServerNames = Annotated[tuple[str, ...], _LIST_OF_WORDS]
Channels = Annotated[Ids, AfterValidator(_empty_if_any)]
GuildIds = Annotated[tuple[_GuildId, ...], _LIST_OF_WORDS]
VariableNames = Annotated[tuple[_VariableName, ...], _LIST_OF_WORDS]
Tools = Annotated[tuple[_Tool, ...], _LIST_OF_WORDS]
AllowRules = Annotated[tuple[str, ...], _LIST_OF_PHRASES, _each_read_by(rules.read_rules)]
DenyRules = Annotated[tuple[str, ...], _LIST_OF_PHRASES, _each_read_by(rules.read_deny_rules)]
Globs = Annotated[tuple[str, ...], _LIST_OF_PHRASES, _each_read_by(globs.read_contract_globs)]
Hosts = Annotated[tuple[str, ...], _LIST_OF_WORDS, _each_read_by(_host_patterns)]
Locations = Annotated[tuple[Location, ...], _split_by(_path_phrases)]
