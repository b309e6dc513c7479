"""From MCP_CONFIG_FILE to its servers, their secrets, and every problem at once."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from backends.toolbox import SERVER_NAME
from gateway.settings.errors import SettingsError
from gateway.settings.servers.definitions import HttpServer, ServerDefinition
from gateway.settings.servers.entry import Entry
from gateway.settings.servers.json_text import parse_json
from gateway.settings.servers.references import References
from gateway.settings.servers.secrets import secrets_of_arguments, secrets_of_url, secrets_of_value
from gateway.settings.text_files import read_tidied_text

MAX_SERVERS = 50
_MAX_NAME_CHARS = 64
# Two underscores part the server from the tool in `mcp__SERVER__TOOL`.
_NAME = re.compile(r"(?!.*__)[A-Za-z0-9](?:[A-Za-z0-9_.-]*[A-Za-z0-9])?")


@dataclass
class ServerFile:
    servers: dict[str, ServerDefinition] = field(default_factory=dict)  # those that can be used
    switched_off: list[str] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set, repr=False)
    variables: set[str] = field(default_factory=set)  # the names of those that are filled in
    secret_variables: set[str] = field(default_factory=set)
    has_written_secrets: bool = False  # in the file itself
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_server_file(path: Path, environ: Mapping[str, str]) -> ServerFile:
    file = ServerFile()
    references = References(environ)
    text = ""
    try:
        text = read_tidied_text(path)
        entries = _entries(parse_json(text))
    except SettingsError as error:
        file.problems += error.problems
        entries = {}
    for name, written in entries.items():
        _add_server(file, name, written, references, path.parent)
    if len(file.servers) > MAX_SERVERS:
        file.problems.append(f"lists {len(file.servers)} servers, and the limit is {MAX_SERVERS}.")

    for name, value in references.filled.items():
        file.variables.add(name)
        secrets = secrets_of_value(name, value)
        if secrets or value in file.secrets:  # the variable looks secret, or is used as a secret
            file.secrets |= secrets
            file.secret_variables.add(name)
    file.has_written_secrets = any(secret in text for secret in file.secrets)
    file.problems = [f"MCP_CONFIG_FILE: {problem}" for problem in file.problems]
    file.warnings = [f"MCP_CONFIG_FILE: {warning}" for warning in file.warnings]
    return file


def _entries(document: object) -> dict[str, Any]:
    """The servers' entries by name. VS Code has them under `servers`, and a plug-in at the top."""
    match document:
        case {"mcpServers": dict(), "servers": dict()}:
            raise SettingsError("has both mcpServers and servers. Move all into mcpServers.")
        case {"mcpServers": dict(found)} | {"servers": dict(found)}:
            return found
        case {"mcp": {"servers": dict(found)}}:
            return found
        case dict() if document and all(map(_looks_like_an_entry, document.values())):
            return document
    raise SettingsError('should be as in {"mcpServers": {"NAME": {"url": "https://…"}}}.')


def _looks_like_an_entry(value: object) -> bool:
    return isinstance(value, dict) and ("command" in value or "url" in value)


def _add_server(
    file: ServerFile, name: str, written: object, references: References, folder: Path
) -> None:
    if not isinstance(written, dict):
        file.problems.append(f'{name!r} should be as in {{"command": "…"}} or {{"url": "…"}}.')
        return
    entry = Entry(written, references, folder)
    if entry.is_switched_off:
        file.switched_off.append(name)
        return
    if problem := _problem_with_name(name, file.servers):
        file.problems.append(f"{name!r} {problem}")
        return
    file.warnings += [f"{name}.{warning}" for warning in entry.warnings()]
    try:
        file.servers[name] = entry.definition()
    except SettingsError as error:
        file.problems += [f"{name}.{problem}" for problem in error.problems]
    else:
        file.secrets |= _secrets_of(file.servers[name])


def _problem_with_name(name: str, taken: Iterable[str]) -> str | None:
    if name.lower() == SERVER_NAME:
        return "is the name of threadhand's own tools. Choose another."
    if not _NAME.fullmatch(name) or len(name) > _MAX_NAME_CHARS:
        example = "-".join(re.findall("[a-z0-9]+", name.lower())[-3:])[:30] or "tracker"
        return (
            f"cannot be a server's name. Use up to {_MAX_NAME_CHARS} ASCII letters and digits, "
            f"with hyphens, dots or single underscores between them, as in {example}."
        )
    for other in taken:
        if other.lower() == name.lower():
            return f"differs from {other!r} only in letter case. Rename one."
    return None


def _secrets_of(server: ServerDefinition) -> set[str]:
    if isinstance(server, HttpServer):
        found, named = secrets_of_url(server.url), server.headers
    else:
        found, named = secrets_of_arguments(server.argv), server.env
    return found.union(*(secrets_of_value(name, value) for name, value in named.items()))
