"""Where Copilot keeps its state."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from backends.cli.spec import home


def user_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("COPILOT_HOME") or home(env) / ".copilot")


def state_paths(env: Mapping[str, str]) -> list[Path]:
    """On its first start it unpacks itself into the cache."""
    cache = Path(env.get("XDG_CACHE_HOME") or home(env) / ".cache")
    return [user_folder(env), cache / "copilot"]
