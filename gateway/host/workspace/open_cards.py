"""Lets a run that waits for a checkout see that the holder of its lock waits for a person."""

from __future__ import annotations

import secrets
from contextlib import suppress
from pathlib import Path

from gateway.host.workspace.live_files import LiveFile, is_live


class OpenCards:
    """The cards in one checkout, as one run sees them."""

    def __init__(self, runs_folder: Path) -> None:
        self._folder = runs_folder / "cards"
        self._own: LiveFile | None = None

    def is_any_open(self) -> bool:
        return any(is_live(path) for path in self._folder.glob("*.live"))

    def show_own(self, *, is_open: bool) -> None:
        if is_open and not self._own:
            with suppress(OSError):  # the others then wait, as for a run that works
                self._own = LiveFile(self._folder / f"{secrets.token_hex(8)}.live")
        elif self._own and not is_open:
            self._own.remove()
            self._own = None
