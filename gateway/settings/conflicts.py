"""Finds the settings that are valid alone, but conflict with each other or with the disk."""

from __future__ import annotations

import os
from collections.abc import Iterator

from gateway.settings.errors import SettingsError
from gateway.settings.schedule_conflicts import schedule_conflicts
from gateway.settings.settings import Settings
from gateway.settings.text_files import read_text
from gateway.settings.watch_conflicts import watch_conflicts


def conflicts(settings: Settings, *, serving: bool) -> Iterator[str]:
    """A problem for each conflict. With `serving`, also for what only `serve` needs."""
    if settings.slack_bot_token.startswith("xapp-"):
        yield "SLACK_BOT_TOKEN: holds an app-level token. The bot token starts with xoxb-."
    if settings.slack_app_token.startswith("xox"):
        yield "SLACK_APP_TOKEN: holds a bot or user token. The app-level one starts with xapp-."
    if settings.gitea_url and not settings.gitea_token:
        yield "GITEA_TOKEN: is needed with GITEA_URL. Make one under Settings, Applications."
    if settings.gitea_token and not settings.gitea_url:
        yield "GITEA_URL: is needed with GITEA_TOKEN. Give the address that a browser opens."
    if settings.gitea_url.rstrip("/").endswith("/api/v1"):
        yield "GITEA_URL: should be the address that a browser opens, without /api/v1."
    for name in settings.backend_fallbacks:
        if settings.allowed_backends and name not in settings.allowed_backends:
            yield f"BACKEND_FALLBACKS: {name} is not in ALLOWED_BACKENDS. Add it, or drop it."
    if os.path.exists(settings.data_dir) and not os.path.isdir(settings.data_dir):
        yield f"DATA_DIR: {settings.data_dir} is not a directory."

    # An unusable file is reported and then left out, so that it hides no other problem.
    if settings.system_prompt_file:
        try:
            read_text(settings.system_prompt_file)
        except SettingsError as error:
            yield f"SYSTEM_PROMPT_FILE: {error}"
            settings = _without(settings, "system_prompt_file")
    try:
        settings.policies()
    except SettingsError as error:
        yield from error.problems
        settings = _without(settings, "config_file")

    # A channel's own workspace fails only that channel. With workers, it is on their disks.
    workspace = settings.workspace_dir
    if workspace and not settings.temporal_address and not os.path.isdir(workspace):
        yield f"WORKSPACE_DIR: {workspace} is not a directory. Create it, or correct the path."
    # A hub with workers runs no agent, so it needs no sandbox.
    if not settings.temporal_address:
        yield from settings.sandbox_problems()
    yield from watch_conflicts(settings, serving=serving)
    yield from schedule_conflicts(settings, serving=serving)
    if serving:
        yield from settings.serve_problems()


def _without(settings: Settings, file_field: str) -> Settings:
    """The settings with this file unset. `model_copy` would keep what was read from the file."""
    fields = dict(settings)
    fields[file_field] = None
    return Settings.model_construct(**fields)
