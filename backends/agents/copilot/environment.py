"""Where Copilot keeps its state."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from backends.user_folders import home, xdg_home


def user_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("COPILOT_HOME") or home(env) / ".copilot")


def cache_folder(env: Mapping[str, str]) -> Path:
    """The folder into which Copilot unpacks itself on its first start."""
    chosen = env.get("COPILOT_PKG_CACHE_HOME") or env.get("COPILOT_CACHE_HOME")
    return Path(chosen or xdg_home(env, "CACHE") / "copilot")


def state_paths(env: Mapping[str, str]) -> list[Path]:
    return [user_folder(env), cache_folder(env)]
