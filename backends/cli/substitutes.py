"""Helps to make the files that a sandbox shows in place of the operator's."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values

from backends.cli.operator_files import section
from backends.cli.records import Json
from backends.cli.spec import LaunchContext


def entries_of(folder: Path) -> list[Path]:
    """What the folder holds, less hidden names. Empty if there is no such folder."""
    with suppress(OSError):
        return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]
    return []


def empty_folder(context: LaunchContext) -> Path:
    """Shown in the place of a folder, this keeps an agent from putting anything there."""
    return context.file(".empty", "").parent


def merged(config: Json, changes: Json) -> Json:
    """The settings with the changes laid over them, at every depth."""
    return config | {
        name: merged(section(config, name), value) if isinstance(value, dict) else value
        for name, value in changes.items()
    }


def read_env_file(path: Path) -> dict[str, str]:
    """The variables of a `.env` file. Empty if it cannot be read."""
    try:
        text = path.read_text(errors="replace")
    except OSError:
        return {}
    values = dotenv_values(stream=StringIO(text), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}


def write_env_file(context: LaunchContext, variables: Mapping[str, str]) -> Path:
    lines = []
    for name, value in variables.items():
        quote = '"' if "'" in value else "'"
        lines.append(f"{name}={quote}{value}{quote}\n")
    return context.file("env", "".join(lines))
