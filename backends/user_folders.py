"""The home folder and the XDG folders, as a program with a given environment finds them."""

from collections.abc import Mapping
from pathlib import Path

# Where each kind of XDG folder is by default, below the home folder.
XDG_DEFAULTS = {
    "DATA": ".local/share",
    "STATE": ".local/state",
    "CACHE": ".cache",
    "CONFIG": ".config",
}


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def xdg_home(env: Mapping[str, str], kind: str) -> Path:
    """The folder that `XDG_{kind}_HOME` names, or else its default."""
    return Path(env.get(f"XDG_{kind}_HOME") or home(env) / XDG_DEFAULTS[kind])


def gh_folder(env: Mapping[str, str]) -> Path:
    """Where the GitHub CLI keeps its logins."""
    return Path(env.get("GH_CONFIG_DIR") or xdg_home(env, "CONFIG") / "gh")


def path_in_settings(written: str, folder: Path, env: Mapping[str, str]) -> Path:
    """A path as a settings file has it: absolute, after `~/`, or relative to `folder`."""
    if written.startswith("~/"):
        return home(env) / written.removeprefix("~/")
    return folder / written
