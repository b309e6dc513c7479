"""A session that was opened ahead of its first call."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from backends.cli.spec import LaunchContext

# What a CLI reads from the operator's folder for it, perhaps only as it starts or opens a session.
_OPERATORS_FILES = (
    *("*.md", "settings.json", "config.toml", "opencode.json*", "plugins/installed_plugins.json"),
    *("agents/*", "commands/*", "rules/*", "skills/*/SKILL.md"),
)


class UnusedSession:
    def __init__(self, session_id: str, context: LaunchContext, folders: Iterable[Path]) -> None:
        """`folders` are the operator's for this CLI, such as `~/.claude`."""
        self.id = session_id
        self._context = _without_message(context)
        self._folders = list(folders)
        self._operators_files = self._times_of_operators_files()

    def fits(self, context: LaunchContext) -> bool:
        """Whether a session that was opened for this call would be just the same."""
        return (
            _without_message(context) == self._context
            and self._times_of_operators_files() == self._operators_files
        )

    def _times_of_operators_files(self) -> dict[Path, int]:
        times: dict[Path, int] = {}
        for folder in self._folders:
            for pattern in _OPERATORS_FILES:
                with suppress(OSError):
                    times |= {path: path.stat().st_mtime_ns for path in folder.glob(pattern)}
        return times


def _without_message(context: LaunchContext) -> LaunchContext:
    """The tools are left out too: their functions are each call's own, and `door` lists them."""
    request = replace(context.request, prompt="", message=None, attachments=(), tools=())
    return replace(context, request=request)
