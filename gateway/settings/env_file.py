"""Reads an env file, and changes values in one."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from gateway.settings.errors import SettingsError
from gateway.settings.text_files import read_text, read_tidied_text
from gateway.settings.variables import NAMES

_VARIABLE_NAME = re.compile(r"[\w.-]+")
_FIRST_WORD = re.compile(r"\s*(?:export\s+)?(\w+)")
_SINGLE_QUOTED_ASSIGNMENT = re.compile(r"[^=]*=\s*'")
# ${NAME}, ${NAME:-default}, or a bare $HOME at the start of the value.
_REFERENCE = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}|^\$HOME\b")
# `#general` where a value belongs, which the parser takes for a comment.
_NAME_AS_COMMENT = re.compile(
    r"[^=]*=[ \t]*#\w[\w.-]*[ \t]*(?P<ends_as_in_a_list>[,;#]|$)?", re.MULTILINE
)
_IF_UNSET = {
    "ALLOWED_CHANNELS": "every channel is allowed",
    "APPROVERS": "every allowed user may approve",
}
_NEEDS_NO_QUOTES = re.compile(r"[\w@%+=:,./*-]+")
_NEW_FILE_HEADING = "# docs/settings.md lists every setting.\n"


@dataclass
class EnvFile:
    values: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_env_file(path: Path, environ: Mapping[str, str]) -> EnvFile:
    """Read the file's variables, filling in `${NAME}` from `environ` and from earlier lines.

    A problem names its line by number and never quotes it, since the line may hold a secret.
    """
    try:
        text = read_tidied_text(path)
    except SettingsError as error:
        return EnvFile(problems=[f"Env file: {error}"])

    result = EnvFile()
    empty = []
    for binding in parse_stream(io.StringIO(text)):
        if binding.key is None and not binding.error:
            continue  # blank lines or a comment
        source = binding.original.string
        line = _line_number(binding)
        if not binding.key or binding.value is None or not _VARIABLE_NAME.fullmatch(binding.key):
            where = f"{path}, line {line}{_setting_in_brackets(source)}"
            result.problems.append(f"{where}: write NAME=value, and close any quotes.")
            continue
        if swallowed := _setting_assigned_within(binding.value):
            result.problems.append(f"{path}, line {line}: an open quote takes in {swallowed}.")
            continue

        name = _proper_spelling(binding.key)
        value = binding.value
        # A command's references are for the shell that runs it.
        if not name.endswith("_COMMAND") and not _SINGLE_QUOTED_ASSIGNMENT.match(source):
            value = _fill_in_references(value, {**result.values, **environ})
        if not value.strip():
            empty.append((name, source, f"{path}, line {line} ({name})"))
            continue
        if name in result.values and result.values[name] != value:
            result.warnings.append(f"{name} is set more than once in {path}; line {line} counts.")
        result.values[name] = value

    for name, source, where in empty:
        if name in _IF_UNSET and name not in result.values and not environ.get(name, "").strip():
            _report_name_as_comment(result, name, source, where)
    return result


def _report_name_as_comment(result: EnvFile, name: str, source: str, where: str) -> None:
    """Report a limit that is empty because its value, such as `#general`, reads as a comment.

    Only a channel's name is surely a mistake. Anything else may be a real comment, and only warns.
    """
    if comment := _NAME_AS_COMMENT.match(source):
        is_sure = name == "ALLOWED_CHANNELS" and comment["ends_as_in_a_list"] is not None
        (result.problems if is_sure else result.warnings).append(
            f"{where}: # starts a comment, so {_IF_UNSET[name]}. "
            "Copy the id from Slack or Discord: names do not work."
        )


def _line_number(binding: Binding) -> int:
    """The parser counts a binding from the first of the blank lines above it."""
    source = binding.original.string
    leading_space = source.removesuffix(source.lstrip())
    return binding.original.line + leading_space.count("\n")


def _setting_in_brackets(source: str) -> str:
    """A broken line's first word is safe to show only if it is the name of a setting."""
    match = _FIRST_WORD.match(source)
    if match and match[1].upper() in NAMES:
        return f" ({match[1]})"
    return ""


def _setting_assigned_within(value: str) -> str | None:
    """A quote that is left open runs on to the next quote, over any settings in between."""
    for name in NAMES:
        if f"\n{name}=" in value:
            return name
    return None


def _proper_spelling(name: str) -> str:
    """Our settings may be written in any case. Other variables are passed on as they are."""
    return name.upper() if name.upper() in NAMES else name


def _fill_in_references(value: str, known: Mapping[str, str]) -> str:
    """An unset name stays as written, since an empty value would quietly mean the default."""

    def replacement(reference: re.Match[str]) -> str:
        name = reference["name"] or "HOME"
        return known.get(name) or reference["default"] or reference[0]

    return _REFERENCE.sub(replacement, value)


def updated_env_file(path: Path, values: Mapping[str, str]) -> str:
    """The file's text with these values set at its end, and every other line as it was."""
    text = read_text(path) if path.exists() else _NEW_FILE_HEADING
    kept = "".join(
        binding.original.string
        for binding in parse_stream(io.StringIO(text))
        if (binding.key or "").upper() not in values
    )
    lines = [kept.rstrip("\n")] if kept.strip() else []
    lines += [f"{name}={_quoted_if_needed(value)}" for name, value in values.items()]
    return "\n".join(lines) + "\n"


def _quoted_if_needed(value: str) -> str:
    if _NEEDS_NO_QUOTES.fullmatch(value):
        return value
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    return f"'{escaped}'"
