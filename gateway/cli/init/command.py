"""`threadhand init`: writes an env file from a few answers, and says what to do next."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path

from backends.files import write_atomically
from gateway.chat.discord.invite import invite_link
from gateway.cli.doctor.channel_trial import channel_named, report_on_channel
from gateway.cli.init.interview import Interview
from gateway.cli.init.questions import read_answer
from gateway.settings import Settings, SettingsError, load_settings
from gateway.settings.env_file import read_env_file, updated_env_file

DEFAULT_ENV_FILE = Path(".env")


def init(env_file: Path) -> int:
    """Ask the questions, write the file, and return the exit code."""
    try:
        if env_file.exists() and not _may_change(env_file):
            print("Nothing was changed.")
            return 1
        print("Press Enter to take the value in [brackets], or to skip a question.\n")
        answers = Interview(env_file).conduct()
    except (EOFError, KeyboardInterrupt):
        print("\nStopped. Nothing was written.", file=sys.stderr)
        return 1
    _save(env_file, updated_env_file(env_file, answers))
    print(f"\nWrote {env_file}, which only you can read.")
    _finish(env_file)
    return 0


def _may_change(env_file: Path) -> bool:
    answer = input(f"{env_file} exists. Change what you answer and keep the rest? [y/N] ")
    return answer.strip().lower() in ("y", "yes")


def _save(env_file: Path, text: str) -> None:
    target = env_file.resolve()  # a symbolic link stays one
    target.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(target, text.encode(), mode=0o600)


def _finish(env_file: Path) -> None:
    # Go by the whole file and not the answers, since a token may have been there before.
    values = read_env_file(env_file, os.environ).values
    with suppress(ValueError):  # no token, or a bad one that `doctor` will name
        link = invite_link(values.get("DISCORD_BOT_TOKEN", ""))
        print(f"Invite the bot to your server: {link}")

    has_bot_token = any(values.get(name) for name in ("SLACK_BOT_TOKEN", "DISCORD_BOT_TOKEN"))
    try:
        settings = load_settings(env_file, serving=has_bot_token)
    except SettingsError as error:
        print("Still to be put right:")
        for problem in error.problems:
            print(f"- {problem}")
    else:
        if has_bot_token:
            with suppress(EOFError, KeyboardInterrupt):  # the file is written already
                _offer_trial(settings)
            print()

    option = "" if env_file == DEFAULT_ENV_FILE else f" --env-file {env_file}"
    command = "serve" if has_bot_token else "chat"
    print(f"Next: `threadhand doctor{option}`, and then `threadhand {command}{option}`.")


def _offer_trial(settings: Settings) -> None:
    print("\nThe bot can try a real channel now. It posts a few messages there, and removes them.")
    if settings.slack_bot_token:
        print("In Slack, first type `/invite @threadhand` in that channel.")
    if settings.discord_bot_token:
        print("In Discord, first open the invite link above, and choose your server.")
    print("Enter skips this. `threadhand doctor --channel ID` does the same later.")
    while typed := read_answer("The channel's id, or a link to it"):
        try:
            channel = channel_named(typed, settings)
        except SettingsError as error:
            print(error)
        else:
            report_on_channel(settings, channel)
            return
