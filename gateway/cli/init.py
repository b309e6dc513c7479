"""`threadhand init`: a few questions, and an env file."""

from __future__ import annotations

import getpass
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from backends.access import refusal
from backends.registry import backend_names, create_backend
from backends.types import BackendName
from gateway.chat.discord.invite import invite_link
from gateway.chat.slack.manifest import MANIFEST
from gateway.settings import Settings, SettingsError, load_settings
from gateway.settings.env_file import read_env_file, updated_env_file

_FURTHER_QUESTIONS: dict[str, dict[str, str]] = {
    BackendName.ACP: {"ACP_COMMAND": "The command line that starts the agent"},
    BackendName.ANTHROPIC: {"BACKEND_MODEL": "Model", "ANTHROPIC_API_KEY": "API key"},
    BackendName.OPENAI: {
        "BACKEND_MODEL": "Model",
        "OPENAI_BASE_URL": "Server URL, if it is not OpenAI's own",
        "OPENAI_API_KEY": "API key",
    },
}


def run(env_file: Path) -> int:
    try:
        if env_file.exists():
            question = f"{env_file} exists. Change what you answer and keep the rest? [y/N] "
            if input(question).strip().lower() not in ("y", "yes"):
                print("Nothing was changed.")
                return 1
        print("Enter takes the value in brackets, or skips the question.\n")
        answers = _interview(env_file)
    except (EOFError, KeyboardInterrupt):
        print("\nStopped. Nothing was written.", file=sys.stderr)
        return 1
    _save(env_file, updated_env_file(env_file, answers))
    print(f"\nWrote {env_file}, which only you can read.")
    _say_what_is_next(env_file)
    return 0


def _say_what_is_next(env_file: Path) -> None:
    """From the whole file, since a token may have been put there before."""
    values = read_env_file(env_file, os.environ).values
    with suppress(ValueError):  # no token, or a bad one that `doctor` will name
        print(f"Invite the bot to your server: {invite_link(values.get('DISCORD_BOT_TOKEN', ''))}")
    serves = any(values.get(name) for name in ("SLACK_BOT_TOKEN", "DISCORD_BOT_TOKEN"))
    try:
        load_settings(env_file, serving=serves)
    except SettingsError as error:
        print("Still to be put right:", *error.problems, sep="\n- ")
    option = "" if env_file == Path(".env") else f" --env-file {env_file}"
    command = "serve" if serves else "chat"
    print(f"Next: `threadhand doctor{option}`, and then `threadhand {command}{option}`.")


def _interview(env_file: Path) -> dict[str, str]:
    answers: dict[str, str] = {}

    def ask(
        name: str, question: str, check: Callable[[str], object] = str, first: str = ""
    ) -> None:
        if answer := _ask(name, question, check, first):
            answers[name] = answer

    def apart_from_env_file(answer: str) -> None:
        if env_file.resolve().is_relative_to(Path(answer).expanduser().resolve()):
            raise ValueError(
                f"That holds {env_file}, whose tokens agents could read. Pick another."
            )

    installed = next((name for name in BackendName if shutil.which(name) and name != "echo"), None)
    default = "" if env_file.exists() else installed or BackendName.CLAUDE
    ask("AGENT_BACKEND", f"Agent ({', '.join(backend_names())})", first=default)
    if "AGENT_BACKEND" in answers:
        settings = _settings(answers)
        backend = answers["AGENT_BACKEND"] = settings.agent_backend
        config = settings.backend_config(backend)
        for name, question in _FURTHER_QUESTIONS.get(backend, {}).items():
            ask(name, question)
        if refusal(
            backend, create_backend(backend, config).capabilities, settings.agent_access, config
        ):
            print(f"{backend} cannot ask before it writes, so it starts with read-only access.")
            answers["AGENT_ACCESS"] = "read-only"

    ask("WORKSPACE_DIR", "Workspace: the repository that it works in", apart_from_env_file)
    if "WORKSPACE_DIR" in answers:
        answers["WORKSPACE_DIR"] = str(_settings(answers).workspace_dir)
    print("Ids: Slack has Copy member ID in a profile; Discord, Copy User ID in Developer Mode.")
    ask("ALLOWED_USERS", "Who may use it: user, group or role ids, or * for every member")
    if "ALLOWED_USERS" in answers:  # needing no quotes, which `docker --env-file` would keep
        answers["ALLOWED_USERS"] = ",".join(_settings(answers).allowed_users)

    print("\nSlack: at https://api.slack.com/apps choose Create New App, From a manifest:\n")
    print(json.dumps(MANIFEST, indent=2))
    print("\nInstall the app. Under Basic Information, add an app-level token (connections:write).")
    try:
        ask("SLACK_BOT_TOKEN", "Slack bot token (xoxb-…)")
        if "SLACK_BOT_TOKEN" in answers:
            ask("SLACK_APP_TOKEN", "Slack app-level token (xapp-…)")
        print("\nDiscord: create an application at https://discord.com/developers/applications.")
        print("On its Bot page, switch on Message Content Intent, and use Reset Token.")
        ask(
            "DISCORD_BOT_TOKEN",
            "Discord bot token, from which the invite link is made",
            invite_link,
        )
    except EOFError:
        print()  # piped answers may end before the tokens
    return answers


def _ask(name: str, question: str, check: Callable[[str], object], default: str) -> str:
    hidden = name.endswith(("_TOKEN", "_KEY")) and sys.stdin.isatty()
    prompt = question + (" (typing is hidden)" if hidden else f" [{default}]" if default else "")
    while True:
        typed = (getpass.getpass if hidden else input)(f"{prompt}: ").strip()
        answer = re.sub(r"^(['\"])([^'\"]*)\1$", r"\2", typed) or default  # as a dragged folder is
        try:
            if answer:
                if doubts := _settings({name: answer}).warnings:
                    raise SettingsError(*doubts)
                check(answer)
            return answer
        except (SettingsError, ValueError) as error:
            print(error)


def _settings(answers: dict[str, str]) -> Settings:
    return load_settings(Path(os.devnull), answers)


def _save(env_file: Path, text: str) -> None:
    """Whole or not at all, and never readable by others in between."""
    target = env_file.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    descriptor, partial = tempfile.mkstemp(prefix=f"{target.name}.", dir=target.parent)
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
        os.replace(partial, target)
    finally:
        Path(partial).unlink(missing_ok=True)
