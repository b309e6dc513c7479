"""The questions that `threadhand init` asks."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from backends.access import refusal
from backends.registry import backend_names, create_backend
from backends.types import BackendName
from gateway.cli.init.bot_setup import set_up_bot
from gateway.cli.init.questions import Questions
from gateway.cli.init.team_setup import offer_team_setup
from gateway.settings.env_file import read_env_file

_QUESTIONS_BY_BACKEND: dict[str, dict[str, str]] = {
    BackendName.ACP: {"ACP_COMMAND": "The command line that starts the agent"},
    BackendName.ANTHROPIC: {"BACKEND_MODEL": "Model", "ANTHROPIC_API_KEY": "API key"},
    BackendName.OPENAI: {
        "BACKEND_MODEL": "Model",
        "OPENAI_BASE_URL": "Server URL, if it is not OpenAI's own",
        "OPENAI_API_KEY": "API key",
    },
}
_WHERE_USER_IDS_ARE = """
To find a person's id in Slack, open their profile and choose Copy member ID.
In Discord, switch on Developer Mode and choose Copy User ID. Put commas between ids."""


class Interview:
    """Asks for one variable after another."""

    def __init__(self, env_file: Path) -> None:
        self._env_file = env_file
        self._questions = Questions()
        self._answers = self._questions.answers

    def conduct(self) -> dict[str, str]:
        """The answers, by variable. A question that was skipped is left out."""
        self._ask_for_backend()
        self._ask_for_workspace()
        self._ask_for_users()
        try:
            set_up_bot(self._questions)
            # Last, because scripts give the answers above by their position.
            self._ask_about_team_setup()
        except EOFError:
            print()  # a script's answers may end anywhere after ALLOWED_USERS
        return self._answers

    def _ask_for_backend(self) -> None:
        # In an existing file, Enter must keep the backend that is there.
        default = "" if self._env_file.exists() else _suggested_backend()
        question = f"Agent ({', '.join(backend_names())})"
        if not self._questions.ask("AGENT_BACKEND", question, default=default):
            return
        settings = self._questions.settings()
        backend = settings.agent_backend
        self._answers["AGENT_BACKEND"] = backend  # as we spell it
        for variable, question in _QUESTIONS_BY_BACKEND.get(backend, {}).items():
            self._questions.ask(variable, question)

        config = settings.backend_config(backend)
        capabilities = create_backend(backend, config).capabilities
        if refusal(backend, capabilities, settings.agent_access, config):
            print(f"{backend} cannot ask before it writes, so it starts with read-only access.")
            self._answers["AGENT_ACCESS"] = "read-only"

    def _ask_for_workspace(self) -> None:
        question = "The folder of the repository that the agent works in"
        if self._questions.ask("WORKSPACE_DIR", question, check=self._check_env_file_is_outside):
            absolute_path = self._questions.settings().workspace_dir
            self._answers["WORKSPACE_DIR"] = str(absolute_path)

    def _check_env_file_is_outside(self, workspace: str) -> None:
        if self._env_file.resolve().is_relative_to(Path(workspace).expanduser().resolve()):
            raise ValueError(
                f"That folder holds {self._env_file}, so agents could read your tokens. "
                "Pick another folder."
            )

    def _ask_for_users(self) -> None:
        print(_WHERE_USER_IDS_ARE)
        question = "Who may use the bot (ids of people, groups or roles, or * for every member)"
        if self._questions.ask("ALLOWED_USERS", question):
            # Without spaces the value needs no quotes, which `docker --env-file` would keep.
            users = self._questions.settings().allowed_users
            self._answers["ALLOWED_USERS"] = ",".join(users)

    def _ask_about_team_setup(self) -> None:
        present = read_env_file(self._env_file, os.environ).values
        for variable, value in offer_team_setup(present):
            self._answers[variable] = value


def _suggested_backend() -> str:
    """The first backend whose CLI is installed, or else Claude."""
    for name in BackendName:
        if name != BackendName.ECHO and shutil.which(name):  # `echo` is on every PATH
            return name
    return BackendName.CLAUDE
