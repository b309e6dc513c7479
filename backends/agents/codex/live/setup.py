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
    """Remembers which set-up one thread was last told of, as a digest of its text."""

    def __init__(self, thread_id: str, context: LaunchContext) -> None:
        """`context` is that of the call that has just opened the thread."""
        self._digest_file = context.folder / f"{thread_id}.setup"  # so a restart repeats nothing
        self._agents_files_at_opening = _agents_files(context)
        self._told_digest = _digest("")
        if context.request.session_id:
            with suppress(OSError, ValueError):
                self._told_digest = self._digest_file.read_text()
        else:
            self.mark_told(context)

    def additional_context(self, context: LaunchContext) -> Json | None:
        """The `additionalContext` for `turn/start`. None if the set-up has not changed."""
        text = self._setup_text(context)
        if _digest(text) == self._told_digest:
            return None
        value = f"{_CHANGED}\n\n{text or _NOTHING}"
        return {"repository_setup": {"kind": "application", "value": value}}

    def mark_told(self, context: LaunchContext) -> None:
        """Notes that the thread now holds this context's set-up."""
        digest = _digest(self._setup_text(context))
        if digest != self._told_digest:
            self._told_digest = digest
            with suppress(OSError):  # at worst, it is told once more
                self._digest_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._digest_file.write_text(digest)

    def _setup_text(self, context: LaunchContext) -> str:
        """The part of the set-up that Codex has not read by itself."""
        loaded = loaded_sources(context)
        if _agents_files(context) != self._agents_files_at_opening:
            loaded.discard("AGENTS.md")  # Codex holds an older version
        return context.setup.text(loaded)


def _agents_files(context: LaunchContext) -> list[str]:
    return [file.text for file in context.setup.instructions if file.source == "AGENTS.md"]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
