"""Gives the host's own git the logins that git does not know of by itself.

Each is a credential helper that exists only in the environment of `CommandRunner.online`. So no
secret is on a command line or on the disk, and git gives it to no other server after a redirect.
"""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.git.config import PARAMETERS_VARIABLE, Setting, config_parameters
from gateway.host.workspace.git.remote_urls import without_credentials

_SHORTEST_TOKEN = 20  # what stands alone before the `@` and is shorter is a user's name


def with_forge_logins(commands: CommandRunner, gitea_url: str, gitea_token: str) -> CommandRunner:
    commands = _with_gh_login(commands)
    if gitea_url and gitea_token:
        # Gitea takes a token as the password, whatever the user's name.
        commands = _with_login(commands, "GITEA", gitea_url.rstrip("/"), "threadhand", gitea_token)
    return commands


def take_login_from(url: str, commands: CommandRunner) -> tuple[str, CommandRunner]:
    """Return the URL without its secret, and a runner that logs in to that server with it."""
    if not url.startswith(("http://", "https://")):
        return without_credentials(url), commands
    parts = urlsplit(url)
    user = unquote(parts.username or "")
    if parts.password is None and len(user) < _SHORTEST_TOKEN:
        return url, commands
    server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    password = unquote(parts.password or "")
    return without_credentials(url), _with_login(commands, "URL", server, user, password)


def _with_login(
    commands: CommandRunner, name: str, server: str, user: str, password: str
) -> CommandRunner:
    variables = {f"THREADHAND_{name}_USER": user, f"THREADHAND_{name}_PASSWORD": password}
    values = " ".join(f'"${variable}"' for variable in variables)
    answer = f"printf 'username=%s\\npassword=%s\\n' {values}"
    settings = [
        (f"credential.{server}.helper", ""),  # drops the others, which might store the password
        (f"credential.{server}.helper", f'!answer() {{ [ "$1" != get ] || {answer}; }}; answer'),
        (f"credential.{server}.useHttpPath", "true"),  # or git-lfs misses a server in a subfolder
    ]
    return _with_settings(commands, settings, variables)


def _with_gh_login(commands: CommandRunner) -> CommandRunner:
    gh = shutil.which("gh", path=commands.env.get("PATH"))
    if not gh:
        return commands
    # Not for every server, since `gh` would offer GH_ENTERPRISE_TOKEN to any.
    hosts = {"github.com", commands.credentials.get("GH_HOST") or "github.com"}
    settings = []
    for server in sorted(f"https://{host}" for host in hosts):
        own_helper = (
            f"{PARAMETERS_VARIABLE}= git config --get-urlmatch credential.helper "
            f"{shlex.quote(server)}"
        )
        ask_gh = f'{shlex.quote(gh)} auth git-credential "$1"'
        helper = f'!answer() {{ [ -n "$({own_helper})" ] || {ask_gh}; }}; answer'
        settings.append((f"credential.{server}.helper", helper))
    return _with_settings(commands, settings, {})


def _with_settings(
    commands: CommandRunner, settings: Sequence[Setting], variables: Mapping[str, str]
) -> CommandRunner:
    earlier = commands.credentials.get(PARAMETERS_VARIABLE, "")
    listed = config_parameters(settings, after=earlier)
    return replace(commands, credentials={**commands.credentials, **variables, **listed})
