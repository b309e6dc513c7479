"""`threadhand backup`: a consistent copy of the database."""

from __future__ import annotations

from pathlib import Path

from gateway.cli.loading import load_and_start_log
from gateway.store.migrate import back_up


def backup(env_file: Path | None, file: Path) -> None:
    settings = load_and_start_log(env_file, quiet=True)
    back_up(settings.database, file)
    print(f"Copied {settings.database} to {file}.")
