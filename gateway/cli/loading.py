"""Loading the settings and starting the log, for any subcommand."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

import structlog

from gateway.logs import configure_logging
from gateway.settings import Settings, SettingsError, load_settings


def load(
    env_file: Path | None,
    *,
    serving: bool = False,
    quiet: bool = False,
    overrides: Mapping[str, str] | None = None,
) -> Settings:
    """`quiet`: a person is reading the output, so log only warnings unless told otherwise."""
    environ = {**os.environ, **(overrides or {})}
    settings = load_settings(env_file, environ, serving=serving)
    if quiet and "log_level" not in settings.model_fields_set:
        settings = settings.model_copy(update={"log_level": "warning"})
    configure_logging(settings)
    for warning in settings.warnings:
        structlog.get_logger().warning(warning)
    return settings


def has_chat_tokens(env_file: Path | None) -> bool:
    try:
        settings = load_settings(env_file)
    except SettingsError:
        return False  # reported by whichever command goes on
    return bool(settings.slack_bot_token or settings.slack_app_token or settings.discord_bot_token)
