"""A command line as people read it: what will run, without wrapping or our long folders."""

from __future__ import annotations

import re
import shlex
from contextlib import suppress

from backends.types import Folders
from gateway.tool_text.paths import names_of_directory, short_path, with_markers

_SHELL = re.compile(r"(?:(?:/usr)?/bin/)?(?:ba|z)?sh -l?c ")
_LITERAL_IN_QUOTES = re.compile(r'"([^"$`\\!]*)"')
# These take a relative path to mean the same file as its whole path. Others may change directory
# first, or keep the path as text, as `git -C`, `ln -s` and `echo` do.
_SIMPLE_FILE_COMMAND = re.compile(
    r"(?:cat|chmod|cp|diff|head|ls|mkdir|mv|node|pytest|python3?|rm|rmdir|tail|touch|wc)"
    r"(?: [\w./+-]+)+"
)


def short_command(command: str, folders: Folders | None, directory: str = "") -> str:
    """`directory` is where it starts, if that is not the working directory."""
    command = _without_shell(command)
    own_names = names_of_directory(folders)
    if directory and directory not in own_names:
        return with_markers(command, folders)
    for name in own_names:
        for spelled in (shlex.quote(name), f'"{name}"'):
            command = command.removeprefix(f"cd {spelled} && ")  # it is there already
    if _SIMPLE_FILE_COMMAND.fullmatch(command):
        return " ".join(_short_word(word, folders) for word in command.split(" "))
    return with_markers(command, folders)


def _short_word(word: str, folders: Folders | None) -> str:
    short = short_path(word, folders)
    if short == ".":  # `rm` and `cp` do not treat that as they treat the folder's name
        return with_markers(word, folders)
    return f"./{short}" if short != word and short.startswith("-") else short


def _without_shell(command: str) -> str:
    """The script of `bash -lc 'script'`, if the line holds nothing else and expands nothing."""
    shell = _SHELL.match(command)
    if not shell:
        return command
    rest = command[shell.end() :]
    if literal := _LITERAL_IN_QUOTES.fullmatch(rest):
        return literal[1] or command
    with suppress(ValueError):  # it is not one word
        (script,) = shlex.split(rest)
        if script and rest in (shlex.quote(script), f"'{script}'"):
            return script
    return command
