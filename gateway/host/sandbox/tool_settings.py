"""The operator's settings for git and package managers, less every credential.

A closed sandbox hides the operator's home. Without these, commits would have no author, and
installs would pass over the team's own registry.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from backends.files import write_atomically
from backends.process.spawn import run_command
from backends.user_folders import home, path_in_settings, xdg_home
from gateway.host.workspace.git.config import Setting

_GIT_SECONDS = 10
_GIT_KEYS = re.compile(
    r"user\.(name|email)|core\.(autocrlf|eol|excludesfile)|init\.defaultbranch|safe\.directory"
    r"|pull\.(rebase|ff)|filter\.lfs\.\w+"
)
_REGISTRY_VARIABLES = (
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_TRUSTED_HOST",
    "UV_DEFAULT_INDEX",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "NPM_CONFIG_REGISTRY",
    "npm_config_registry",
)
_LINE_WITH_CREDENTIAL = re.compile(
    r"^(\s*[#;].*|[^=\n]*(_auth|password|token|\bkey)[^=\n]*=.*)$", re.IGNORECASE | re.MULTILINE
)
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]*@")


@dataclass(frozen=True)
class ToolSettings:
    files: Mapping[Path, Path]  # each path inside, with the file to show there
    variables: Mapping[str, str]


async def copy_tool_settings(environ: Mapping[str, str], folder: Path) -> ToolSettings:
    """Write the copies into `folder`."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    config_home = xdg_home(environ, "CONFIG")
    # The name of each copy, the usual place of its original, and the variable that names another.
    originals = (
        ("npmrc", home(environ) / ".npmrc", "NPM_CONFIG_USERCONFIG"),
        ("pip.conf", config_home / "pip/pip.conf", "PIP_CONFIG_FILE"),
        ("old-pip.conf", home(environ) / ".pip/pip.conf", ""),
        ("uv.toml", config_home / "uv/uv.toml", "UV_CONFIG_FILE"),
    )
    files = {}
    for name, usual_place, variable in originals:
        original = Path(environ.get(variable) or usual_place)
        with suppress(OSError):
            text = scrubbed(original.read_text(errors="replace"))
            write_atomically(folder / name, text.encode(), sync=False)
            files[usual_place] = folder / name

    git_settings = await _git_settings(environ)
    ignored = dict(git_settings).get("core.excludesfile", str(config_home / "git/ignore"))
    ignore_file = folder / "gitignore"
    files[ignore_file] = path_in_settings(ignored, home(environ), environ)
    git_settings.append(("core.excludesfile", str(ignore_file)))  # the last value counts
    git_file = folder / "gitconfig"
    write_atomically(git_file, _as_git_config(git_settings).encode(), sync=False)
    files[git_file] = git_file

    variables = {
        name: _LOGIN_IN_URL.sub("", environ[name])
        for name in _REGISTRY_VARIABLES
        if name in environ
    }
    # Ours takes the system's place, so that `git config --global` still works inside.
    return ToolSettings(files, variables | {"GIT_CONFIG_SYSTEM": str(git_file)})


def scrubbed(settings: str) -> str:
    """A file of settings without its credentials, or its comments, which may hold old tokens."""
    return _LOGIN_IN_URL.sub("", _LINE_WITH_CREDENTIAL.sub("", settings))


async def _git_settings(environ: Mapping[str, str]) -> list[Setting]:
    argv = ["git", "config", "--global", "--includes", "--null", "--list"]
    try:
        listed = await run_command(argv, cwd=Path("/"), env=environ, timeout=_GIT_SECONDS)
    except FileNotFoundError:  # git is not installed
        return []
    settings = []
    for entry in listed.stdout.decode(errors="replace").split("\0"):
        key, _, value = entry.partition("\n")
        if _GIT_KEYS.fullmatch(key):
            settings.append((key, value))
    return settings


def _as_git_config(settings: list[Setting]) -> str:
    lines = ["[include]", "path = /etc/gitconfig"] if os.access("/etc/gitconfig", os.R_OK) else []
    for key, value in settings:
        section, _, name = key.rpartition(".")
        quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        lines += [f"[{section}]", f'{name} = "{quoted}"']
    return "\n".join(lines) + "\n"
