"""Reads one server's entry, in the words of Claude, Cursor, VS Code, Gemini or Windsurf."""

from __future__ import annotations

import json
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from gateway.settings.errors import SettingsError, suggest
from gateway.settings.servers.definitions import (
    DEFAULT_CALL_SECONDS,
    HttpServer,
    ServerDefinition,
    StdioServer,
)
from gateway.settings.servers.references import References
from gateway.text import nearest

_URL_KEYS = ("url", "httpUrl", "serverUrl")
_STDIO_KEYS = ("command", "args", "env", "cwd")
_HTTP_KEYS = (*_URL_KEYS, "headers")
_COMMON_KEYS = ("type", "transport", "timeout", "disabled", "enabled", "description", "name")
_TYPES = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "http",
    "streamablehttp": "http",
    "sse": "sse",
}
_URL = re.compile(r"https?://[^\s/?#]+\S*", re.IGNORECASE)
_VARIABLE_NAME = re.compile(r"[^=\0\s]+")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_MISSPELT_KEY_SIMILARITY = 0.8
_MAX_CALL_SECONDS = 3600


class Entry:
    """One server's entry. Each of its problems and warnings starts with the key at fault."""

    def __init__(self, written: dict[str, Any], references: References, folder: Path) -> None:
        self._written = {key: value for key, value in written.items() if value is not None}
        self._references = references
        self._folder = folder  # the file's own, where relative paths start
        self._problems: list[str] = []

    @property
    def is_switched_off(self) -> bool:
        disabled = str(self._written.get("disabled")).lower()
        enabled = str(self._written.get("enabled")).lower()
        return disabled == "true" or enabled == "false"

    def warnings(self) -> list[str]:
        used = (*_COMMON_KEYS, *(_STDIO_KEYS if "command" in self._written else _HTTP_KEYS))
        unused = [key for key, value in self._written.items() if key not in used and value]
        return [f"{key}: is ignored. {_in_place_of(key, used)}".strip() for key in unused]

    def definition(self) -> ServerDefinition:
        """Raises `SettingsError`."""
        url_keys = [key for key in _URL_KEYS if key in self._written]
        has_command = "command" in self._written
        if len(url_keys) + has_command != 1:
            raise SettingsError("command: give either a command to start, or one url.")
        kind = self._kind()
        if kind and (kind == "stdio") != has_command:
            needed = "url" if has_command else "command"
            raise SettingsError(f"type: {kind} needs a {needed}. Correct or remove the type.")
        definition = self._stdio() if has_command else self._http(url_keys[0], kind)
        if self._problems:
            raise SettingsError(*self._problems)
        return definition

    def _kind(self) -> str:
        written = str(self._written.get("type") or self._written.get("transport") or "")
        if not written:
            return ""
        if kind := _TYPES.get(re.sub(r"[-_ ]", "", written.lower())):
            return kind
        raise SettingsError(f"type: is not known. {suggest(written, ('stdio', 'http', 'sse'))}")

    def _stdio(self) -> StdioServer:
        cwd = self._folder / os.path.expanduser(self._text("cwd", self._written.get("cwd", "")))
        program, *arguments = self._command(cwd) or [""]
        if not program.strip() and not self._problems:
            self._problems.append("command: is empty. Name the program to start.")
        return StdioServer(
            argv=(os.path.expanduser(program.strip()), *arguments, *self._arguments()),
            env=self._mapping("env", _VARIABLE_NAME),
            cwd=cwd,
            call_seconds=self._call_seconds(),
        )

    def _command(self, cwd: Path) -> list[str]:
        """The program as one word. With no `args`, it may be the words of a command line."""
        command = self._written["command"]
        if not isinstance(command, str) or self._written.get("args") or _exists(cwd, command):
            return [self._text("command", command)]
        try:
            return [self._text("command", word) for word in shlex.split(command)]
        except ValueError:
            self._problems.append("command: has a quote that is not closed.")
            return []

    def _arguments(self) -> list[str]:
        arguments = self._written.get("args", [])
        if not isinstance(arguments, list):
            self._problems.append('args: should be a list, such as ["--port", "80"].')
            return []
        return [self._text("args", argument) for argument in arguments]

    def _http(self, key: str, kind: str) -> HttpServer:
        url = self._text(key, self._written[key]).strip()
        if not self._problems and not (_URL.fullmatch(url) and url.isprintable()):
            self._problems.append(f"{key}: should start with https:// or http://, and a host.")
        headers = self._mapping("headers", _HEADER_NAME)
        for name, value in headers.items():
            if not (value.isascii() and value.strip().isprintable()):
                self._problems.append(
                    f"headers.{name}: holds a character that no header can. Paste it again."
                )
        ends_in_sse = url.partition("?")[0].rstrip("/").endswith("/sse")
        return HttpServer(
            url=url,
            headers={name: value.strip() for name, value in headers.items()},
            uses_sse=kind == "sse" if kind else ends_in_sse and key != "httpUrl",
            call_seconds=self._call_seconds(),
        )

    def _call_seconds(self) -> float:
        written = self._written.get("timeout", DEFAULT_CALL_SECONDS * 1000)
        with suppress(TypeError, ValueError, OverflowError):
            seconds = float(written) / 1000
            if 1 <= seconds <= _MAX_CALL_SECONDS:
                return seconds
        limit = _MAX_CALL_SECONDS * 1000
        self._problems.append(f"timeout: should be a number of milliseconds, from 1000 to {limit}.")
        return DEFAULT_CALL_SECONDS

    def _mapping(self, key: str, name_pattern: re.Pattern[str]) -> dict[str, str]:
        written = self._written.get(key) or {}
        if not isinstance(written, dict) or not all(map(name_pattern.fullmatch, written)):
            self._problems.append(f'{key}: should be as in {{"NAME": "value"}}, with plain names.')
            return {}
        present = {name: value for name, value in written.items() if value is not None}
        return {name: self._text(f"{key}.{name}", value) for name, value in present.items()}

    def _text(self, key: str, written: object) -> str:
        """A number, `true` and `false` are taken as they are written."""
        if isinstance(written, int | float):
            return json.dumps(written)
        if not isinstance(written, str) or re.search(r"[\0\ud800-\udfff]", written):
            self._problems.append(f"{key}: should be plain text, in quotes.")
            return ""
        try:
            return self._references.fill_in(written)
        except ValueError as error:
            self._problems.append(f"{key}: {error}")
            return ""


def _exists(cwd: Path, program: str) -> bool:
    return os.path.exists(cwd / os.path.expanduser(program))


def _in_place_of(key: str, used: tuple[str, ...]) -> str:
    """Advice on what to write in place of a key that is ignored. Empty if there is none."""
    if meant := nearest(key, used, _MISSPELT_KEY_SIMILARITY):
        return f"Did you mean {meant}?"
    if re.search("tools|approve|allow|trust", key, re.IGNORECASE):
        return "ALLOW_RULES and DENY_RULES say which tools may run."
    if "auth" in key.lower():
        return "OAuth is not served: put a token in headers."
    if key == "envFile":
        return "Name each variable in env, with ${NAME} for its value."
    return ""
