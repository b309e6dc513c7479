"""Remembers which files the check command has created in a checkout, for any conversation."""

from __future__ import annotations

import json
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from backends.files import write_atomically


class MadeByCheck:
    def __init__(self, runs_folder: Path, root: Path) -> None:
        self._path = runs_folder / "made-by-check.json"
        self._root = root

    def paths(self) -> set[str]:
        try:
            return set(json.loads(self._path.read_text()))
        except (OSError, ValueError):  # a power cut can leave an empty file
            return set()

    def add(self, paths: Collection[str]) -> None:
        """Remember these paths too, and forget any whose file is gone."""
        known = {*self.paths(), *paths}
        present = sorted(path for path in known if os.path.lexists(self._root / path))
        with suppress(OSError):  # they are then treated as a person's files
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._path, json.dumps(present).encode(), sync=False)
