"""Asks a person for the values of variables."""

from __future__ import annotations

import getpass
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

from gateway.settings import Settings, SettingsError, load_settings

# Raises `ValueError`, with a message for the person, if an answer will not do.
_AnswerCheck = Callable[[str], object]

# A terminal puts quotes round the path of a folder that is dragged into it.
_IN_QUOTES = re.compile(r"^(['\"])(?P<text>[^'\"]*)\1$")


class Questions:
    """Repeats a question until its answer is valid, and keeps the answers by variable."""

    def __init__(self) -> None:
        self.answers: dict[str, str] = {}

    def ask(
        self, variable: str, question: str, *, default: str = "", check: _AnswerCheck | None = None
    ) -> bool:
        """False if the person skipped the question."""
        is_secret = variable.endswith(("_TOKEN", "_KEY"))
        while answer := read_answer(question, default=default, is_secret=is_secret):
            if self.accept(variable, answer, check):
                return True
        return False

    def accept(self, variable: str, answer: str, check: _AnswerCheck | None = None) -> bool:
        """Keep the answer, or say what is wrong with it."""
        try:
            _check_as_setting(variable, answer)
            if check:
                check(answer)
        except (SettingsError, ValueError) as error:
            print(error)
            return False
        self.answers[variable] = answer
        return True

    def settings(self) -> Settings:
        return _settings_from(self.answers)


def read_answer(question: str, *, default: str = "", is_secret: bool = False) -> str:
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
