"""Which host names are GitHub's.

This is decided from local settings alone, since `gh` sends GH_ENTERPRISE_TOKEN to any host that
it is pointed at.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Mapping
from pathlib import Path

import yaml

from backends.process.spawn import run_command
from backends.user_folders import gh_folder

_PUBLIC_HOST = "github.com"
_HOST_NAME = re.compile(r"\w[\w.-]{0,252}", re.ASCII)
_SSH_SECONDS = 10


async def github_server(host: str, env: Mapping[str, str]) -> str | None:
    """The `Project.server` that the host name of a remote or of a web address stands for."""
    if not _HOST_NAME.fullmatch(host):
        return None
    known = await known_hosts(env)
    return _server_among(known, host) or _server_among(known, await _behind_ssh_alias(host, env))


async def known_hosts(env: Mapping[str, str]) -> set[str]:
    """github.com, GH_HOST, and those that `gh` is logged in to."""
    logged_in = await asyncio.to_thread(_hosts_with_login, env)
    return {host.lower() for host in (_PUBLIC_HOST, env.get("GH_HOST"), *logged_in) if host}


def _server_among(known: set[str], host: str) -> str | None:
    host = host.lower()
    for name in (host, host.removeprefix("www."), host.removeprefix("ssh.")):
        if name in known:
            return f"https://{name}"
    return None


def _hosts_with_login(env: Mapping[str, str]) -> list[str]:
    """`gh auth status` would tell too, but it asks every server."""
    try:
        logins = yaml.safe_load((gh_folder(env) / "hosts.yml").read_bytes())
    except (OSError, yaml.YAMLError):
        return []
    return [str(host) for host in logins] if isinstance(logins, dict) else []


async def _behind_ssh_alias(host: str, env: Mapping[str, str]) -> str:
    """`ssh -G` prints its settings for a host, and does not connect to it."""
    try:
        completed = await run_command(
            ["ssh", "-G", host], cwd=Path("/"), env=env, timeout=_SSH_SECONDS
        )
    except OSError:
        return host
    found = re.search(r"^hostname (\S+)$", completed.stdout.decode(errors="replace"), re.MULTILINE)
    return found[1] if found else host
