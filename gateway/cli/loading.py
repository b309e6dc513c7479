"""Loads the settings and starts the log, for any subcommand."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

import structlog

from gateway.logs import configure_logging
from gateway.settings import Settings, SettingsError, load_settings


def load_and_start_log(
    env_file: Path | None,
    *,
    serving: bool = False,
    quiet: bool = False,
    overrides: Mapping[str, str] | None = None,
) -> Settings:
    """Load the settings, start the log, and log the settings' warnings.

    `quiet` is for commands whose output a person reads: unless LOG_LEVEL is set, only warnings
    and errors are logged. `overrides` are variables that win over the environment.
    """
    environ = {**os.environ, **(overrides or {})}
    settings = load_settings(env_file, environ, serving=serving)
    if quiet and "log_level" not in settings.model_fields_set:
        settings = settings.model_copy(update={"log_level": "warning"})
    configure_logging(settings)
    for warning in settings.warnings:
        structlog.get_logger().warning(warning)
    return settings


def silence_log(settings: Settings) -> None:
    """For a command that reports every failure itself."""
    configure_logging(settings.model_copy(update={"log_level": "critical"}))


def has_chat_token(env_file: Path | None) -> bool:
    try:
        settings = load_settings(env_file)
    except SettingsError:
        return False  # the command that runs next reports it
    return settings.has_chat_token
