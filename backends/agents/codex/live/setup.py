"""Tells a thread when its repository's set-up has changed.

Codex keeps the developer instructions that a thread began with, even when it is resumed with
others, and reads AGENTS.md only as it opens a thread.
"""

from __future__ import annotations

import hashlib
from contextlib import suppress

from backends.agents.codex.instructions import loaded_sources
from backends.cli.records import Json
from backends.cli.spec import LaunchContext

_CHANGED = (
    "This is the repository's set-up as it is now. It replaces every other section that is headed "
    '"The repository\'s instructions" or "The repository\'s skills", and any other copy of a file '
    "that it includes."
)
_NOTHING = "No such section applies any more."


class SetupUpdates:
    def __init__(self, thread_id: str, context: LaunchContext) -> None:
        """`context` is that of the turn that has just opened the thread."""
        self._path = context.folder / f"{thread_id}.setup"  # so that a restart repeats nothing
        self._read_by_codex = _agents_files(context)
        self._told = _digest("")
        if context.request.session_id:
            with suppress(OSError, ValueError):
                self._told = self._path.read_text()
        else:
            self.record(context)

    def additional_context(self, context: LaunchContext) -> Json | None:
        """For `turn/start`, where None leaves things as they are."""
        text = self._text(context)
        if _digest(text) == self._told:
            return None
        value = f"{_CHANGED}\n\n{text or _NOTHING}"
        return {"repository_setup": {"kind": "application", "value": value}}

    def record(self, context: LaunchContext) -> None:
        """The thread now holds this context's set-up."""
        digest = _digest(self._text(context))
        if digest != self._told:
            self._told = digest
            with suppress(OSError):  # at worst, it is told once more
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._path.write_text(digest)

    def _text(self, context: LaunchContext) -> str:
        loaded = loaded_sources(context)
        if _agents_files(context) != self._read_by_codex:
            loaded.discard("AGENTS.md")
        return context.setup.text(loaded)


def _agents_files(context: LaunchContext) -> list[str]:
    return [each.text for each in context.setup.instructions if each.source == "AGENTS.md"]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
