"""Writes Codex's settings as TOML: for its command line, and as a file."""

from __future__ import annotations

import json
from collections.abc import Mapping


def toml_value(value: object) -> str:
    """The value on one line."""
    if isinstance(value, dict):
        pairs = [f"{toml_value(key)}={toml_value(inner)}" for key, inner in value.items()]
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(toml_value, value)) + "]"
    # JSON's other values are valid TOML, except that TOML allows no bare DEL character.
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")


def toml_file(settings: Mapping[str, object]) -> str:
    return "".join(f"{toml_value(key)}={toml_value(value)}\n" for key, value in settings.items())
