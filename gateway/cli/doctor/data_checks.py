"""Checks DATA_DIR and its database, and says whether a daemon is using them."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from gateway.cli.doctor.failures import failed_check
from gateway.model.checks import Check
from gateway.settings import Settings
from gateway.store.errors import StoreError
from gateway.store.locks import daemon_holding
from gateway.store.migrate import inspect_database, stays_locked

_GIBIBYTE = 2**30
_LOW_DISK_BYTES = _GIBIBYTE


def check_data(settings: Settings) -> list[Check]:
    """DATA_DIR need not exist yet, as long as it can be created."""
    existing = _nearest_existing(settings.data_dir)
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        fix = "Set DATA_DIR to a folder that this user owns."
        return [Check("Data", "fail", f"cannot write in {existing}", fix)]
    return [
        _check_free_space(settings.data_dir, shutil.disk_usage(existing).free),
        _check_database(settings.database),
        _check_daemon(settings.data_dir),
    ]


def _nearest_existing(path: Path) -> Path:
    """The path itself, or the first folder above it that exists."""
    return next(candidate for candidate in (path, *path.parents) if os.path.exists(candidate))


def _check_free_space(data_dir: Path, free_bytes: int) -> Check:
    detail = f"{data_dir}, {free_bytes / _GIBIBYTE:.1f} GiB free"
    if free_bytes < _LOW_DISK_BYTES:
        return Check("Data", "warn", detail, "Free some space, or lower RETENTION_DAYS.")
    return Check("Data", "ok", detail)


def _check_database(path: Path) -> Check:
    try:
        description = inspect_database(path)
        if stays_locked(path):
            fix = "End the program that is writing to it. The daemon waits until then."
            return Check("Database", "fail", f"{path} is locked", fix)
        return Check("Database", "ok", description)
    except StoreError as error:
        return failed_check("Database", str(error))


def _check_daemon(data_dir: Path) -> Check:
    daemon = daemon_holding(data_dir)
    return Check("Daemon", "ok", f"running as {daemon}" if daemon else "not running")
