"""The kinds of value that a setting can have, read as people type them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from backends.registry import backend_names, resolve_backend_name
from backends.types import Access
from gateway.settings.errors import suggest
from gateway.text import nearest

_TOOLS = ("Read", "Glob", "Grep", "Edit", "Write", "Bash", "WebFetch", "WebSearch")
_TOOLS_BY_LOWER_CASE = {tool.lower(): tool for tool in _TOOLS}
_MISSPELT_TOOL_SIMILARITY = 0.75

_JSON_LIST = re.compile(r"\[\s*[\"'].*[\"']\s*\]")
_IN_QUOTES = re.compile(r"^([\"'])(?P<text>.*)\1$")
_PRINTABLE_ASCII_WITHOUT_SPACES = re.compile(r"[!-~]*")
_RULE = re.compile(r"(?P<tool>[\w.*-]+)\s*(?:\((?P<pattern>.*\S.*)\))?", re.DOTALL)
_WINDOWS_SEPARATOR = re.compile(r"\\[\w*]|;")  # of folders, or of a list's items
_NOT_AN_ID = "is not an id. Copy the id from Slack or Discord: names do not work."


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


def _separated_by(separators: str) -> BeforeValidator:
    """Turns a text into a tuple of its items, each once."""

    def split(value: object) -> object:
        if not isinstance(value, str):
            return value  # a list from YAML or from Python
        if _JSON_LIST.fullmatch(value):
            value = value[1:-1]
        pieces = [piece.strip() for piece in _split_outside_brackets(value, separators)]
        items = [_IN_QUOTES.sub(r"\g<text>", piece) for piece in pieces if piece]
        if value.strip() and not items:
            raise ValueError("has separators but no entries. Leave it empty for the default.")
        return tuple(dict.fromkeys(items))

    return BeforeValidator(split)


def _split_outside_brackets(text: str, separators: str) -> list[str]:
    """A separator inside brackets belongs to its item, as in `*.{js,ts}` or `Bash(a, b)`."""
    pieces = [""]
    depth = 0
    for character in text:
        if character in "({":
            depth += 1
        elif character in ")}":
            depth -= 1
        if depth == 0 and character in separators:
            pieces.append("")
        else:
            pieces[-1] += character
    if depth != 0:
        raise ValueError(f"the brackets in {text!r} do not pair up.")
    return pieces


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


def _token(value: str) -> str:
    if not _PRINTABLE_ASCII_WITHOUT_SPACES.fullmatch(value):
        raise ValueError("holds a space or a character that no token has. Paste it again.")
    return value


def _tool(value: str) -> str:
    """Agents have tools that we do not know, so only a near miss is taken for a mistake."""
    name, bracket, rest = value.partition("(")
    known = nearest(name, _TOOLS, cutoff=_MISSPELT_TOOL_SIMILARITY)
    if known is None:
        return value
    if known.lower() != name.lower():
        raise ValueError(f"{name!r} is not a tool. Did you mean {known}?")
    return known + bracket + rest


def _rule(value: str) -> str:
    """Accepts `Tool`, `Tool(pattern)` or an MCP tool's name, and spells the tool as we do."""
    match = _RULE.fullmatch(value)
    if not match:
        raise ValueError(f"{value!r} is not a rule. Write Tool or Tool(pattern): Bash(npm test *).")
    name = match["tool"]
    pattern = match["pattern"]
    if known := _TOOLS_BY_LOWER_CASE.get(name.lower()):
        return f"{known}({pattern.strip()})" if pattern else known
    if name.startswith("mcp__") and not pattern:
        return name
    # A deny rule for a tool that does not exist would deny nothing, silently.
    raise ValueError(f"{name!r} is not a tool. {suggest(name, [*_TOOLS, 'mcp__SERVER__TOOL'])}")


def _glob(value: str) -> str:
    if value.startswith(("/", "~", "../")) or _WINDOWS_SEPARATOR.search(value):
        raise ValueError(
            f"{value!r} would match nothing. Write globs from the workspace's root, "
            "with forward slashes, and with commas between them: src/db/**,*.lock."
        )
    return value.removeprefix("./")


def _empty_if_any(ids: tuple[str, ...]) -> tuple[str, ...]:
    """`*` allows every channel, which is what an empty list means."""
    return () if "*" in ids else ids


def _without_dollar_sign(value: object) -> str:
    return str(value).removeprefix("$")


# Single values. Tokens and URLs, which can hold a password, are kept out of `repr`.
Backend = Annotated[str, AfterValidator(_backend_name)]
ChannelId = Annotated[str, _matching(r"[CDG][A-Z0-9_]+|[0-9]+", _NOT_AN_ID)]
Token = Annotated[str, AfterValidator(_token), Field(repr=False)]
HttpUrl = Annotated[str, _url_with_scheme("https", "http"), Field(repr=False)]
SocketUrl = Annotated[str, _url_with_scheme("wss", "ws"), Field(repr=False)]
Location = Annotated[Path, AfterValidator(absolute)]

# Numbers.
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(gt=0)]
Port = Annotated[int, Field(ge=1, le=65_535)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Duration = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Dollars = Annotated[Amount, BeforeValidator(_without_dollar_sign)]

# Choices.
_WORDS_FOR_TRUE = dict.fromkeys(("1", "yes", "y", "on"), "true")
_WORDS_FOR_FALSE = dict.fromkeys(("0", "no", "n", "off"), "false")
Flag = Annotated[bool, _one_of("true", "false", aliases=_WORDS_FOR_TRUE | _WORDS_FOR_FALSE)]
AccessLevel = Annotated[Access, _one_of(*Access, aliases={"readonly": "read-only"})]
SessionScope = Annotated[Literal["channel", "thread"], _one_of("channel", "thread")]
WorktreeUse = Annotated[Literal["off", "threads", "all"], _one_of("off", "threads", "all")]
BackendMode = Annotated[Literal["live", "oneshot"], _one_of("live", "oneshot")]
SandboxKind = Annotated[Literal["off", "bubblewrap"], _one_of("off", "bubblewrap")]
ModelHint = Annotated[
    Literal["cheap", "balanced", "strong"], _one_of("cheap", "balanced", "strong")
]
LogFormat = Annotated[Literal["console", "json"], _one_of("console", "json")]
LogLevel = Annotated[
    str, _one_of("debug", "info", "warning", "error", "critical", aliases={"warn": "warning"})
]

# Lists. Rules and globs may contain spaces, so only a comma or a new line separates those.
_LIST_OF_WORDS = _separated_by(",; \t\n")
_LIST_OF_PHRASES = _separated_by(",\n")
_Id = Annotated[str, _matching(r"\*|[\w-]+", _NOT_AN_ID)]
_VariableName = Annotated[str, _matching(r"\w+\*?", "is not a variable name.")]
_Tool = Annotated[str, AfterValidator(_tool)]
_Rule = Annotated[str, AfterValidator(_rule)]
_Glob = Annotated[str, AfterValidator(_glob)]
Backends = Annotated[tuple[Backend, ...], _LIST_OF_WORDS]
Ids = Annotated[tuple[_Id, ...], _LIST_OF_WORDS]
Channels = Annotated[Ids, AfterValidator(_empty_if_any)]
VariableNames = Annotated[tuple[_VariableName, ...], _LIST_OF_WORDS]
Tools = Annotated[tuple[_Tool, ...], _LIST_OF_WORDS]
RuleList = Annotated[tuple[_Rule, ...], _LIST_OF_PHRASES]
Globs = Annotated[tuple[_Glob, ...], _LIST_OF_PHRASES]
