"""Remembers which programs have passed their check, since a CLI takes seconds to show its help."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from backends.files import write_atomically


class PassedChecks:
    """A file for each fingerprint. One that cannot be read or written only costs another check.

    It lists the CLI's own folders as the check left them, since a CLI may unpack itself there at
    its first start, and sandboxes count on that having happened outside.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def has(self, fingerprint: str) -> bool:
        try:
            left_behind = json.loads((self._folder / fingerprint).read_bytes())["state_paths"]
            return all(os.path.exists(path) for path in left_behind)
        except (OSError, ValueError, TypeError, KeyError):
            return False

    def add(self, fingerprint: str, state_paths: Iterable[Path]) -> None:
        record = {"state_paths": [str(path) for path in state_paths if os.path.exists(path)]}
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._folder / fingerprint, json.dumps(record).encode(), sync=False)
