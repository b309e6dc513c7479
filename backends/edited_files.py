"""Reads what a file holds before an edit, so that a card can show the lines around the edit."""

from __future__ import annotations

from backends.beneath import open_beneath
from backends.types import TurnRequest

_MAX_COMPARED_BYTES = 10 * 2**20


class NotCompared(Exception):
    """Why a file's present content is not shown, worded to follow a colon."""


def present_content(request: TurnRequest, path: str) -> str:
    """The file's text, or "" if there is no such file. Blocks, and may raise `NotCompared`."""
    try:
        top = request.directory.resolve()
        real_path = (top / path).resolve()
        if path.startswith("~") or not real_path.is_relative_to(top):
            raise NotCompared("it is outside the working directory")
        if request.may_read and not request.may_read(top / path):
            raise NotCompared("it may not be read")
        with open_beneath(top, real_path) as file:
            content = file.read(_MAX_COMPARED_BYTES + 1)
    except FileNotFoundError:
        return ""
    # RuntimeError is for a loop of links, and ValueError for a null byte.
    except (OSError, RuntimeError, ValueError) as error:
        raise NotCompared("it could not be read") from error
    if len(content) > _MAX_COMPARED_BYTES:
        raise NotCompared(f"it is larger than {_MAX_COMPARED_BYTES // 2**20} MiB")
    return content.decode(errors="backslashreplace")
