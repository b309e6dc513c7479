"""Checks the settings, and who can read the env file."""

from __future__ import annotations

import stat

from gateway.cli.doctor.failures import failed_check
from gateway.model.checks import Check
from gateway.settings import Settings


def check_settings(settings: Settings) -> list[Check]:
    env_file = settings.env_file
    source = f"from {env_file}" if env_file else "from the environment alone"
    checks = [Check("Settings", "ok", source)]
    checks += [Check("Settings", "warn", warning) for warning in settings.warnings]
    if env_file and env_file.is_file() and env_file.stat().st_mode & stat.S_IRWXO:
        fix = f"chmod 600 {env_file}"
        checks.append(Check("Env file", "warn", "other users have access to it", fix))
    if settings.has_chat_token:
        checks += [failed_check("Serving", problem) for problem in settings.serve_problems()]
    else:
        detail = "no token is set, so `serve` will not start"
        checks.append(Check("Chat", "warn", detail, "For Slack or Discord, run `threadhand init`."))
    return checks
