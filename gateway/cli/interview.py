"""The questions that `threadhand init` asks."""

from __future__ import annotations

import getpass
import json
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from backends.access import refusal
from backends.registry import backend_names, create_backend
from backends.types import BackendName
from gateway.chat.discord.invite import invite_link
from gateway.chat.slack.manifest import MANIFEST
from gateway.cli.team_setup import offer_team_setup
from gateway.settings import Settings, SettingsError, load_settings
from gateway.settings.env_file import read_env_file

# Raises `ValueError`, with a message for the person, if an answer will not do.
_AnswerCheck = Callable[[str], object]

_QUESTIONS_BY_BACKEND: dict[str, dict[str, str]] = {
    BackendName.ACP: {"ACP_COMMAND": "The command line that starts the agent"},
    BackendName.ANTHROPIC: {"BACKEND_MODEL": "Model", "ANTHROPIC_API_KEY": "API key"},
    BackendName.OPENAI: {
        "BACKEND_MODEL": "Model",
        "OPENAI_BASE_URL": "Server URL, if it is not OpenAI's own",
        "OPENAI_API_KEY": "API key",
    },
}
# A terminal puts quotes round the path of a folder that is dragged into it.
_IN_QUOTES = re.compile(r"^(['\"])(?P<text>[^'\"]*)\1$")


class Interview:
    """Asks for one variable after another, and repeats a question until its answer is valid."""

    def __init__(self, env_file: Path) -> None:
        self._env_file = env_file
        self._answers: dict[str, str] = {}

    def conduct(self) -> dict[str, str]:
        """The answers, by variable. A question that was skipped is left out."""
        self._ask_for_backend()
        self._ask_for_workspace()
        self._ask_for_users()
        try:
            self._ask_for_slack_tokens()
            self._ask_for_discord_token()
            # Last, because scripts give the answers above by their position.
            self._ask_about_team_setup()
        except EOFError:
            print()  # piped answers may end anywhere after the users
        return self._answers

    def _ask_for_backend(self) -> None:
        # In an existing file, Enter must keep the backend that is there.
        default = "" if self._env_file.exists() else _suggested_backend()
        if not self._ask("AGENT_BACKEND", f"Agent ({', '.join(backend_names())})", default=default):
            return
        settings = _settings_from(self._answers)
        backend = settings.agent_backend
        self._answers["AGENT_BACKEND"] = backend  # as we spell it
        for variable, question in _QUESTIONS_BY_BACKEND.get(backend, {}).items():
            self._ask(variable, question)

        config = settings.backend_config(backend)
        capabilities = create_backend(backend, config).capabilities
        if refusal(backend, capabilities, settings.agent_access, config):
            print(f"{backend} cannot ask before it writes, so it starts with read-only access.")
            self._answers["AGENT_ACCESS"] = "read-only"

    def _ask_for_workspace(self) -> None:
        question = "Workspace: the repository that it works in"
        if self._ask("WORKSPACE_DIR", question, check=self._check_env_file_is_outside):
            absolute_path = _settings_from(self._answers).workspace_dir
            self._answers["WORKSPACE_DIR"] = str(absolute_path)

    def _check_env_file_is_outside(self, workspace: str) -> None:
        if self._env_file.resolve().is_relative_to(Path(workspace).expanduser().resolve()):
            raise ValueError(
                f"That holds {self._env_file}, whose tokens agents could read. Pick another."
            )

    def _ask_for_users(self) -> None:
        print(
            "Ids: Slack has Copy member ID in a profile; Discord, Copy User ID in Developer Mode."
        )
        question = "Who may use it: user, group or role ids, or * for every member"
        if self._ask("ALLOWED_USERS", question):
            # Without spaces the value needs no quotes, which `docker --env-file` would keep.
            users = _settings_from(self._answers).allowed_users
            self._answers["ALLOWED_USERS"] = ",".join(users)

    def _ask_for_slack_tokens(self) -> None:
        print("\nSlack: at https://api.slack.com/apps choose Create New App, From a manifest:\n")
        print(json.dumps(MANIFEST, indent=2))
        print(
            "\nInstall the app. "
            "Under Basic Information, add an app-level token (connections:write)."
        )
        if self._ask("SLACK_BOT_TOKEN", "Slack bot token (xoxb-…)"):
            self._ask("SLACK_APP_TOKEN", "Slack app-level token (xapp-…)")

    def _ask_for_discord_token(self) -> None:
        print("\nDiscord: create an application at https://discord.com/developers/applications.")
        print("On its Bot page, switch on Message Content Intent, and use Reset Token.")
        question = "Discord bot token, from which the invite link is made"
        self._ask("DISCORD_BOT_TOKEN", question, check=invite_link)

    def _ask_about_team_setup(self) -> None:
        present = read_env_file(self._env_file, os.environ).values
        for variable, value in offer_team_setup(present):
            self._answers[variable] = value

    def _ask(
        self, variable: str, question: str, *, default: str = "", check: _AnswerCheck | None = None
    ) -> bool:
        """Record a valid answer for the variable. False if the person skipped the question."""
        while True:
            answer = _read_answer(variable, question, default)
            if not answer:
                return False
            try:
                _check_as_setting(variable, answer)
                if check:
                    check(answer)
            except (SettingsError, ValueError) as error:
                print(error)
            else:
                self._answers[variable] = answer
                return True


def _suggested_backend() -> str:
    """The first backend whose CLI is installed, or else Claude."""
    for name in BackendName:
        if name != BackendName.ECHO and shutil.which(name):  # `echo` is on every PATH
            return name
    return BackendName.CLAUDE


def _read_answer(variable: str, question: str, default: str) -> str:
    is_secret = variable.endswith(("_TOKEN", "_KEY"))
    if is_secret and sys.stdin.isatty():
        typed = getpass.getpass(f"{question} (typing is hidden): ")
    elif default:
        typed = input(f"{question} [{default}]: ")
    else:
        typed = input(f"{question}: ")
    return _IN_QUOTES.sub(r"\g<text>", typed.strip()) or default


def _check_as_setting(variable: str, answer: str) -> None:
    """What would only be a warning at start-up is refused here, where it is easy to correct."""
    warnings = _settings_from({variable: answer}).warnings
    if warnings:
        raise SettingsError(*warnings)


def _settings_from(answers: dict[str, str]) -> Settings:
    """The settings that these answers give alone, without the environment or any env file."""
    return load_settings(Path(os.devnull), answers)
