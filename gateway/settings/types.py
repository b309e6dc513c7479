"""The kinds of value that a setting can have, read as people type them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from backends.registry import backend_names, resolve_backend_name
from backends.types import Access
from gateway.text import nearest

TOOLS = ("Read", "Glob", "Grep", "Edit", "Write", "Bash", "WebFetch", "WebSearch")


class SettingsError(Exception):
    """Every problem found, each led by the variable or key that has it."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


def suggest(word: str, valid: Iterable[str]) -> str:
    names = list(valid)
    guess = nearest(word, names)
    return (f"Did you mean {guess}? " if guess else "") + f"Valid: {', '.join(names)}."


def explain(error: ValidationError) -> Iterator[tuple[tuple[str, ...], str]]:
    """Where each fault is, and what it is. Pydantic's own text would quote secrets."""
    for fault in error.errors():
        where = tuple(part for part in fault["loc"] if isinstance(part, str) and part != "[key]")
        if fault["type"] == "value_error":
            message = str(fault["ctx"]["error"])
        elif fault["type"] == "missing":
            message = "is missing."
        elif fault["type"] in ("dict_type", "model_type"):
            message = "should hold `key: value` lines, indented below it."
        elif fault["type"] == "int_parsing":
            message = f"{fault['input']!r} is not a whole number. Use digits only."
        elif fault["type"] == "float_parsing":
            message = f"{fault['input']!r} is not a number. Write it as in 1250.50."
        else:
            message = f"{fault['msg'].removeprefix('Input ')}, not {fault['input']!r}."
        yield where, message


def choice(*names: str, **aliases: str) -> BeforeValidator:
    def pick(value: object) -> str:
        word = str(value).strip().lower()
        word = aliases.get(word, word).replace("_", "-")
        if word not in names:
            raise ValueError(f"{str(value)!r} is not known. {suggest(word, names)}")
        return word

    return BeforeValidator(pick)


def _split(separators: str) -> BeforeValidator:
    """Separators inside brackets belong to the item, as in `*.{js,ts}` or `Bash(a, b)`."""

    def split(value: object) -> object:
        if not isinstance(value, str):
            return value
        if re.fullmatch(r"\[\s*[\"'].*[\"']\s*\]", value):  # written as a JSON list
            value = value[1:-1]
        items, depth = [""], 0
        for char in value:
            depth += (char in "({") - (char in ")}")
            if depth == 0 and char in separators:
                items.append("")
            else:
                items[-1] += char
        if depth:
            raise ValueError(f"the brackets in {value!r} do not pair up.")
        found = [re.sub(r"^([\"'])(.*)\1$", r"\2", item.strip()) for item in items if item.strip()]
        if value.strip() and not found:
            raise ValueError("has separators but no entries. Leave it empty for the default.")
        return tuple(dict.fromkeys(found))

    return BeforeValidator(split)


def _shaped(pattern: str, complaint: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} {complaint}")
        return value

    return AfterValidator(check)


def _backend(value: str) -> str:
    try:
        return resolve_backend_name(value)
    except ValueError:
        raise ValueError(f"{value!r} is not a backend. {suggest(value, backend_names())}") from None


def _token(value: str) -> str:
    if not re.fullmatch(r"[!-~]*", value):
        raise ValueError("holds a space or a character that no token has. Paste it again.")
    return value


def _url(*schemes: str) -> Callable[[str], str]:
    def check(value: str) -> str:
        try:
            parts = urlsplit(value)
            sound = parts.scheme in schemes and parts.hostname and parts.port != 0
        except ValueError:
            sound = False
        if value and not sound:
            raise ValueError(
                f"should be a URL that starts with {schemes[0]}:// or {schemes[1]}://."
            )
        return value

    return check


def _tool(value: str) -> str:
    """Agents have tools that we do not know, so only a near miss is taken for a mistake."""
    name, bracket, rest = value.partition("(")
    guess = nearest(name, TOOLS, cutoff=0.75)
    if guess and guess.lower() != name.lower():
        raise ValueError(f"{name!r} is not a tool. Did you mean {guess}?")
    return (guess or name) + bracket + rest


def _rule(value: str) -> str:
    match = re.fullmatch(r"([\w.*-]+)\s*(?:\((.*\S.*)\))?", value, re.DOTALL)
    if not match:
        raise ValueError(f"{value!r} is not a rule. Write Tool or Tool(pattern): Bash(npm test *).")
    name, pattern = match.groups()
    known = next((tool for tool in TOOLS if tool.lower() == name.lower()), None)
    if known:
        return f"{known}({pattern.strip()})" if pattern else known
    # A deny rule for a tool that does not exist would deny nothing, silently.
    if pattern or not name.startswith("mcp__"):
        raise ValueError(f"{name!r} is not a tool. {suggest(name, [*TOOLS, 'mcp__SERVER__TOOL'])}")
    return name


def _glob(value: str) -> str:
    if value.startswith(("/", "~", "../")) or re.search(r"\\[\w*]|;", value):
        raise ValueError(
            f"{value!r} would match nothing. Write globs from the workspace's root, "
            "with forward slashes, and with commas between them: src/db/**,*.lock."
        )
    return value.removeprefix("./")


def absolute(path: Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


_words, _phrases = _split(",; \t\n"), _split(",\n")
_NOT_AN_ID = "is not an id. Copy the id from Slack or Discord: names do not work."

AccessLevel = Annotated[Access, choice(*Access, readonly="read-only")]
Backend = Annotated[str, AfterValidator(_backend)]
Backends = Annotated[tuple[Backend, ...], _words]
Ids = Annotated[tuple[Annotated[str, _shaped(r"\*|[\w-]+", _NOT_AN_ID)], ...], _words]
Channels = Annotated[Ids, AfterValidator(lambda ids: () if "*" in ids else ids)]
ChannelId = Annotated[str, _shaped(r"[CDG][A-Z0-9_]+|[0-9]+", _NOT_AN_ID)]
Names = Annotated[tuple[Annotated[str, _shaped(r"\w+\*?", "is not a variable name.")], ...], _words]
Tools = Annotated[tuple[Annotated[str, AfterValidator(_tool)], ...], _words]
RuleList = Annotated[tuple[Annotated[str, AfterValidator(_rule)], ...], _phrases]
Globs = Annotated[tuple[Annotated[str, AfterValidator(_glob)], ...], _phrases]
Token = Annotated[str, AfterValidator(_token), Field(repr=False)]
HttpUrl = Annotated[str, AfterValidator(_url("https", "http")), Field(repr=False)]
SocketUrl = Annotated[str, AfterValidator(_url("wss", "ws")), Field(repr=False)]
Location = Annotated[Path, AfterValidator(absolute)]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(gt=0)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Duration = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Dollars = Annotated[Amount, BeforeValidator(lambda value: str(value).removeprefix("$"))]
Flag = Annotated[
    bool,
    choice(
        "true",
        "false",
        **dict.fromkeys(("1", "yes", "y", "on"), "true"),
        **dict.fromkeys(("0", "no", "n", "off"), "false"),
    ),
]
