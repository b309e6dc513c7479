"""Finds the package registries that this machine's pip, uv and npm settings name."""

from __future__ import annotations

import configparser
import re
import shutil
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from backends.ports import DEFAULT_PORTS
from gateway.model.hosts import HostPattern

_VARIABLES = (
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "NPM_CONFIG_REGISTRY",
)
_INDEX_KEYS = ("index-url", "extra-index-url")  # pip's and uv's alike
_NPM_REGISTRY_LINE = re.compile(r"^[ \t]*(?:@[^\s:]+:)?registry[ \t]*=(.*)", re.MULTILINE)
_URL = re.compile(r"https?://\S+", re.IGNORECASE)

# Takes a file's text, and gives the values in it that may hold registries' URLs.
_Reader = Callable[[str], Iterator[str]]


def registry_hosts(environ: Mapping[str, str], system: Path = Path("/etc")) -> list[str]:
    """Each as `host:port`, once. Nothing else of a URL is returned, since it may hold a secret."""
    variables = {name.upper(): value for name, value in environ.items()}  # npm takes any case
    values = [variables.get(name, "") for name in _VARIABLES]
    for path, read in _settings_files(variables, system):
        # The file is missing, or its own tool would refuse it. An error could quote a secret.
        with suppress(OSError, ValueError, configparser.Error):
            values += read(path.read_text(encoding="utf-8-sig", errors="replace"))
    hosts = [_host_of(url) for value in values for url in _URL.findall(value)]
    return list(dict.fromkeys(host for host in hosts if host))


def _settings_files(variables: Mapping[str, str], system: Path) -> list[tuple[Path, _Reader]]:
    home = Path(variables.get("HOME") or "~").expanduser()
    config_home = Path(variables.get("XDG_CONFIG_HOME") or home / ".config")
    files: list[tuple[Path, _Reader]] = [
        (config_home / "pip/pip.conf", _read_pip),
        (home / ".pip/pip.conf", _read_pip),
        (system / "xdg/pip/pip.conf", _read_pip),
        (system / "pip.conf", _read_pip),
        (config_home / "uv/uv.toml", _read_uv),
        (system / "xdg/uv/uv.toml", _read_uv),
        (system / "uv/uv.toml", _read_uv),
        (home / ".npmrc", _read_npm),
        (system / "npmrc", _read_npm),
    ]
    if node := shutil.which("node", path=variables.get("PATH", "")):
        files.append((Path(node).resolve().parent.parent / "etc/npmrc", _read_npm))
    named_by_variable: dict[str, _Reader] = {
        "PIP_CONFIG_FILE": _read_pip,
        "UV_CONFIG_FILE": _read_uv,
        "NPM_CONFIG_USERCONFIG": _read_npm,
        "NPM_CONFIG_GLOBALCONFIG": _read_npm,
    }
    for name, read in named_by_variable.items():
        if variables.get(name):
            files.append((Path(variables[name]), read))
    return files


def _read_pip(text: str) -> Iterator[str]:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    for section in parser.values():
        for key, value in section.items():
            if key.replace("_", "-") in _INDEX_KEYS:
                yield value


def _read_uv(text: str) -> Iterator[str]:
    settings = tomllib.loads(text)
    for table in (settings, settings.get("pip")):
        if isinstance(table, dict):
            for key in (*_INDEX_KEYS, "index"):
                yield from _urls_in_toml(table.get(key))


def _urls_in_toml(value: object) -> Iterator[str]:
    """A URL, a table with a `url`, or a list of either."""
    match value:
        case str(url) | {"url": str(url)}:
            yield url
        case list():
            for item in value:
                yield from _urls_in_toml(item)


def _read_npm(text: str) -> Iterator[str]:
    for value in _NPM_REGISTRY_LINE.findall(text):
        for url in value.split()[:1]:  # a comment may follow
            yield url.strip("\"'")


def _host_of(url: str) -> str | None:
    try:
        parts = urlsplit(url)
        # With a / or a # in a password, part of the login would pass for the host.
        if url.count("@") != parts.netloc.count("@"):
            return None
        host = parts.hostname or ""
        port = parts.port or DEFAULT_PORTS[parts.scheme]
        pattern = HostPattern.parse(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    except ValueError:
        return None
    return str(pattern) if pattern.is_exact else None
