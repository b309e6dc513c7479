"""Starting an agent before anyone has asked it anything."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol, runtime_checkable

from backends.types import TurnRequest


@runtime_checkable
class StartsAhead(Protocol):
    """What an adapter offers whose agent is slow to start."""

    async def start_ahead(self, request: TurnRequest) -> None:
        """Open a session for the first call that equals this request but for its prompt.

        The model is sent nothing. A directory has one such session, which ends as any idle one
        does. This does nothing if it is still open, and raises `CallError` if it cannot be opened.
        """

    async def end_unused_session(self, directory: Path) -> None:
        """End the session that was opened for this directory, unless a call has taken it."""
