"""Finds another backend for `chat`, when none was chosen and the default is not installed."""

from __future__ import annotations

import shutil
from dataclasses import dataclass

from backends.registry import create_backend
from gateway.settings import Settings

_NO_AGENT = (
    "No agent was found, so this chat is on `echo`, which only repeats you. To get one, run "
    "`npm install -g @anthropic-ai/claude-code` and then `claude` once to log in."
)


@dataclass(frozen=True)
class SubstituteBackend:
    variables: dict[str, str]  # the settings that select it
    explanation: str  # for the person, in Markdown


@dataclass(frozen=True)
class _ApiBackend:
    name: str
    key_variable: str
    model_variable: str


# Both in order of preference.
_CLI_BACKENDS = ("codex", "gemini", "opencode", "copilot")
_API_BACKENDS = (
    _ApiBackend("anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_MODEL"),
    _ApiBackend("openai", "OPENAI_API_KEY", "OPENAI_MODEL"),
)


def find_substitute(settings: Settings) -> SubstituteBackend | None:
    """Take an installed CLI, else an API whose key is set, else `echo`. None if none is needed."""
    if not _needs_substitute(settings):
        return None

    for name in _CLI_BACKENDS:
        if shutil.which(name):
            explanation = _explanation(f"`{name}`, found on PATH")
            return SubstituteBackend({"AGENT_BACKEND": name}, explanation)

    advice = _NO_AGENT
    for api in _API_BACKENDS:
        if not settings.environ.get(api.key_variable):
            continue
        if model := _model_for(api, settings):
            variables = {"AGENT_BACKEND": api.name, "BACKEND_MODEL": model}
            choice = f"`{api.name}` with `{model}`, since {api.key_variable} is set"
            return SubstituteBackend(variables, _explanation(choice))
        advice += (
            f" Or, to use the {api.key_variable} that is set, name a model in {api.model_variable}."
        )
    return SubstituteBackend({"AGENT_BACKEND": "echo"}, advice)


def _needs_substitute(settings: Settings) -> bool:
    if settings.backend_was_set:
        return False
    if settings.temporal_address:  # the agents are on the workers
        return False
    config = settings.backend_config(settings.agent_backend)
    return not config.cli_path and not shutil.which("claude")


def _model_for(api: _ApiBackend, settings: Settings) -> str | None:
    config = settings.backend_config(api.name)
    return (
        settings.backend_model
        or config.model
        or settings.environ.get(api.model_variable)
        or create_backend(api.name, config).capabilities.cheap_model
    )


def _explanation(choice: str) -> str:
    return f"`claude` is not installed, so this chat uses {choice}. AGENT_BACKEND picks another."
