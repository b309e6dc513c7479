"""Text files and env files, as any editor on any system saves them."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dotenv.parser import parse_stream

from gateway.settings.types import SettingsError
from gateway.settings.variables import NAMES

_MAX_BYTES = 4 * 2**20
# What word processors and chat apps slip into pasted text.
_INVISIBLE = str.maketrans("\u00a0\u202f\u3000", "   ", "\ufeff\u200b\u200e\u200f\u2060\x1a")
_CURLY_QUOTED = re.compile(r"(?m)(?<=[=:,\[-])( *)[“”„‘’]([^“”„‘’\"\n]*)[“”‘’](?= *(?:$|[#,\]]))")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}.") from None
    if len(data) > _MAX_BYTES:
        raise SettingsError(f"{path} is larger than the limit of 4 MiB.")
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    if "\0" in text or text.startswith("{\\rtf"):
        raise SettingsError(f"{path} is not plain text. Save it as UTF-8 text.")
    return re.sub(r"\r+\n|\r", "\n", text)


def read_tidied(path: Path) -> str:
    return _CURLY_QUOTED.sub(r'\1"\2"', read_text(path).translate(_INVISIBLE))


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in data[:2]:
        return "utf-16-le" if data[0] else "utf-16-be"
    return "utf-8-sig"


@dataclass
class EnvFile:
    values: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_env_file(path: Path, environ: Mapping[str, str]) -> EnvFile:
    """A line is named by its number and never quoted, since it may hold a secret."""
    result = EnvFile()
    try:
        text = read_tidied(path)
    except SettingsError as error:
        return EnvFile(problems=[f"Env file: {error}"])
    for key, value, (source, line), failed in parse_stream(io.StringIO(text)):
        if key is None and not failed:
            continue
        line += source[: -len(source.lstrip())].count("\n")
        if key is None or value is None or not re.fullmatch(r"[\w.-]+", key):
            named = re.match(r"\s*(?:export\s+)?(\w+)", source)
            about = f" ({named[1]})" if named and named[1].upper() in NAMES else ""
            result.problems.append(
                f"{path}, line {line}{about}: write NAME=value, and close any quotes."
            )
            continue
        name = key.upper() if key.upper() in NAMES else key
        if swallowed := next((other for other in NAMES if f"\n{other}=" in value), None):
            result.problems.append(f"{path}, line {line}: an open quote takes in {swallowed}.")
            continue
        if not name.endswith("_COMMAND") and not re.match(r"[^=]*=\s*'", source):
            value = _expand(value, {**result.values, **environ})
        if not value.strip():
            continue
        if result.values.get(name, value) != value:
            result.warnings.append(f"{name} is set more than once in {path}; line {line} counts.")
        result.values[name] = value
    return result


def _expand(value: str, known: Mapping[str, str]) -> str:
    """An unset name stays as written: an empty value would quietly mean the default."""

    def lookup(match: re.Match[str]) -> str:
        return known.get(match[1] or "HOME") or match[2] or match[0]

    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}|^\$HOME\b", lookup, value)


def updated_env_file(path: Path, values: Mapping[str, str]) -> str:
    """The file's text with these values set, and every other line as it was."""
    text = read_text(path) if path.exists() else "# docs/settings.md lists every setting.\n"
    kept = "".join(
        binding.original.string
        for binding in parse_stream(io.StringIO(text))
        if (binding.key or "").upper() not in values
    )
    lines = [kept.rstrip("\n")] if kept.strip() else []
    for name, value in values.items():
        escaped = re.sub(r"['\\]", r"\\\g<0>", value)
        bare = re.fullmatch(r"[\w@%+=:,./*-]+", value)
        lines.append(f"{name}={value}" if bare else f"{name}='{escaped}'")
    return "\n".join(lines) + "\n"
