"""From the environment and the env file to `Settings`, or to every problem at once."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from backends.types import BackendName
from gateway.masking import Masker
from gateway.settings.env_file import EnvFile, read_env_file, read_text
from gateway.settings.settings import Settings
from gateway.settings.types import SettingsError, absolute, explain
from gateway.settings.variables import NAMES
from gateway.text import nearest

_DEPRECATED = "CLAUDE_CLI_PATH"
_OUR_PREFIXES = ("AGENT_", "ALLOW", "APPROV", "BACKEND_", "BUDGET_", "DENY_", "FORBID", "WORKTREE")
# Left unset by a typo, each of these would allow more than was meant.
_LIMITS = (
    *(name for name in NAMES if name.startswith(("ALLOWED_", "BUDGET_", "MAX_"))),
    *("AGENT_ACCESS", "AGENT_BACKEND", "APPROVERS", "CHECK_COMMAND", "CONFIG_FILE"),
    *("DENY_RULES", "FORBIDDEN_GLOBS", "SANDBOX", "SELF_APPROVAL"),
)


def load_settings(
    env_file: Path | None = None,
    environ: Mapping[str, str] | None = None,
    *,
    serving: bool = False,
) -> Settings:
    """Read `env_file`, or else `.env` if there is one. The environment wins over it."""
    real = dict(os.environ if environ is None else environ)
    if env_file is None and os.path.lexists(".env") and not os.path.isdir(".env"):
        env_file = Path(".env")
    file = read_env_file(env_file, real) if env_file else EnvFile()
    merged = real | file.values | {name: value for name, value in real.items() if value.strip()}

    fields: dict[str, Any] = {
        name.lower(): value for name in NAMES if (value := merged.get(name, "").strip())
    }
    state = merged.get("XDG_STATE_HOME") or f"{merged.get('HOME') or '~'}/.local/state"
    fields.setdefault("data_dir", f"{state}/threadhand")
    fields |= {"env_file": env_file and absolute(env_file), "environ": merged}
    settings, invalid = _validate(fields)

    passed_on = settings.agent_env
    misspelt = _misspelt(real, _LIMITS, 0.9, passed_on) | _misspelt(
        file.values, (*NAMES, _DEPRECATED), 0.85, passed_on
    )
    problems = [*file.problems, *(f"{name}: {what}" for name, what in invalid)]
    problems += [
        f"{name}: is not a setting. Did you mean {guess}? If it is for agents, add it to AGENT_ENV."
        for name, guess in misspelt.items()
    ]
    # These were put back to their defaults, so what follows from that would only mislead.
    unknown = {name for name, _ in invalid} | set(misspelt.values())
    unread = bool(file.problems) and not file.values  # so the tokens only seem to be missing
    problems += [
        problem
        for problem in _conflicts(settings, serving and not unread)
        if not any(name in problem for name in unknown)
    ]
    if problems:
        mask = Masker(settings.secrets()).mask
        raise SettingsError(*(mask(problem) for problem in dict.fromkeys(problems)))

    warnings = file.warnings + [
        f"{name} in {env_file} is not a setting, and is ignored."
        for name in file.values
        if name.startswith(_OUR_PREFIXES) and name not in (*NAMES, *passed_on)
    ]
    warnings += _names_for_ids(settings)
    update: dict[str, object] = {}
    if old_path := merged.get(_DEPRECATED, "").strip():
        applies = settings.agent_backend == BackendName.CLAUDE and not settings.backend_cli_path
        if applies:
            update["backend_cli_path"] = old_path
        state = "deprecated" if applies else "deprecated, and ignored here"
        warnings.append(f"{_DEPRECATED} is {state}: use BACKEND_CLI_PATH.")
    return settings.model_copy(update={**update, "warnings": tuple(warnings)})


def _validate(fields: dict[str, Any]) -> tuple[Settings, list[tuple[str, str]]]:
    """Settings from the sound values, so that the remaining checks can still be made."""
    try:
        return Settings(**fields), []
    except ValidationError as error:
        invalid = [(where[0].upper(), what) for where, what in explain(error)]
    bad = {name.lower() for name, _ in invalid}
    return Settings(**{name: value for name, value in fields.items() if name not in bad}), invalid


def _misspelt(
    names: Iterable[str], valid: Iterable[str], cutoff: float, passed_on: tuple[str, ...]
) -> dict[str, str]:
    return {
        name: guess
        for name in names
        if name not in (*NAMES, _DEPRECATED, *passed_on) and (guess := nearest(name, valid, cutoff))
    }


def _names_for_ids(settings: Settings) -> Iterator[str]:
    """Slack's ids are capitals and digits, and Discord's digits. A name would match nothing."""
    for name in ("ALLOWED_USERS", "ALLOWED_CHANNELS", "APPROVERS", "ADMINS"):
        for entry in getattr(settings, name.lower()):
            if not re.fullmatch(r"\*|[A-Z0-9_]+", entry):
                shown = Masker(settings.secrets()).mask(entry)
                yield f"{name}: {shown!r} looks like a name. Copy the id from Slack or Discord."


def _conflicts(settings: Settings, serving: bool) -> Iterator[str]:
    if settings.slack_bot_token.startswith("xapp-"):
        yield "SLACK_BOT_TOKEN: holds an app-level token. The bot token starts with xoxb-."
    if settings.slack_app_token.startswith("xox"):
        yield "SLACK_APP_TOKEN: holds a bot or user token. The app-level one starts with xapp-."
    for name in settings.backend_fallbacks:
        if settings.allowed_backends and name not in settings.allowed_backends:
            yield f"BACKEND_FALLBACKS: {name} is not in ALLOWED_BACKENDS. Add it, or drop it."
    if os.path.exists(settings.data_dir) and not os.path.isdir(settings.data_dir):
        yield f"DATA_DIR: {settings.data_dir} is not a directory."

    # An unreadable file is reported and then left out, so that it hides no other problem.
    try:
        if settings.system_prompt_file:
            read_text(settings.system_prompt_file)
    except SettingsError as error:
        yield f"SYSTEM_PROMPT_FILE: {error}"
        settings = settings.model_copy(update={"system_prompt_file": None})
    try:
        settings.policies()
    except SettingsError as error:
        yield from error.problems
        settings = settings.model_copy(update={"config_file": None})

    if not settings.temporal_address:  # otherwise they are on the workers' disks
        for label, workspace in settings.workspaces().items():
            if not os.path.isdir(workspace):
                yield f"{label}: {workspace} is not a directory. Create it, or correct the path."
    if serving:
        yield from settings.serve_problems()
