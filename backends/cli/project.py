"""Finds and reads a CLI's settings in a workspace, and refuses code that it would run unasked."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from backends.beneath import read_beneath
from backends.cli.json_settings import parse_settings
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import CallError
from backends.files import git_top
from backends.types import Access, ErrorKind
from backends.user_folders import home

_ESCAPED_LETTER = r"\\u00[67]"  # with these, JSON can spell a key so that a search misses it
_MAX_PROJECT_BYTES = 2**18


def refuse_project_code(
    context: LaunchContext, agent: str, *, code: Sequence[str], settings: Sequence[str], key: str
) -> None:
    """Below `full` access, raise `CallError` if the agent would run the project's code unasked.

    That is any file that matches a glob in `code`, or one in `settings` and has `key` in it.
    """
    access = context.request.access
    if access is Access.FULL:
        return
    found = project_files(context, code)
    for path in project_files(context, settings):
        if may_contain(context, path, f'"{key}"|{_ESCAPED_LETTER}'):
            found.append(path)
    if found:
        raise CallError(
            f"{agent} would run code from {found[0]} without asking, so AGENT_ACCESS={access} "
            "would not hold. Remove it, set AGENT_ACCESS=full, or choose another backend.",
            ErrorKind.FAILED,
        )


def project_files(context: LaunchContext, patterns: Sequence[str]) -> list[Path]:
    """The files that match the globs in each of `project_folders`, the nearest first.

    In a closed sandbox, a folder that is a link out of the repository is not searched. It is listed
    itself, and `read_project_file` reports it as unreadable.
    """
    top = _closed_top(context)
    found: list[Path] = []
    for folder in project_folders(context):
        if top and not folder.is_relative_to(top):
            break
        for pattern in patterns:
            start = folder / os.path.dirname(pattern.partition("*")[0])
            if top and not Path(os.path.realpath(start)).is_relative_to(top):
                found.append(start)
            else:
                found += folder.glob(pattern)
    return found


def read_project_file(context: LaunchContext, path: Path) -> str | None:
    """The text of a file that an agent may have written: "" if missing, and None if unreadable.

    A closed sandbox shows nothing beyond the repository. So under one, no link out of that is
    followed, and the size is limited.
    """
    top = _closed_top(context)
    try:
        if top is None:
            return path.read_text(errors="replace") if path.is_file() else ""
        data = read_beneath(top, Path(os.path.realpath(path)), _MAX_PROJECT_BYTES)
    except FileNotFoundError:
        return ""
    except ValueError:  # it is not below `top`
        return None
    except OSError:
        return "" if path.is_dir() else None
    return data.decode(errors="replace")


def may_contain(context: LaunchContext, path: Path, pattern: str) -> bool:
    """Whether the regular expression is found in the file, or the file cannot be read."""
    text = read_project_file(context, path)
    return text is None or bool(re.search(pattern, text))


def read_project_settings(context: LaunchContext, path: Path) -> Json | None:
    """JSON with comments. Empty if there is no such file, and None if it cannot be read."""
    text = read_project_file(context, path)
    return None if text is None else parse_settings(text or "{}")


def _closed_top(context: LaunchContext) -> Path | None:
    """The top of all that a closed sandbox shows of the project. None if the call is in none."""
    sandbox = context.request.sandbox
    if not (sandbox and sandbox.is_closed):
        return None
    directory = context.request.directory.resolve()
    return git_top(directory) or directory


def project_folders(context: LaunchContext) -> list[Path]:
    """The working directory and the folders above it, up to the top of its repository.

    The home folder is left out, since what is in it is the operator's own.
    """
    directory = context.request.directory.resolve()
    top = git_top(directory) or Path(directory.root)
    home_folder = home(context.env).resolve()
    return [
        folder
        for folder in (directory, *directory.parents)
        if folder.is_relative_to(top) and folder != home_folder
    ]
