"""Keeps what the agents printed during a turn, for the operator to read."""

from __future__ import annotations

import asyncio
from pathlib import Path

import structlog

from backends.text import clip
from gateway.masking import Masker

log = structlog.get_logger()

# The most that is kept of one call. A file that has reached this size takes no further call.
MAX_RAW_LOG = 2 * 2**20


class RawLog:
    def __init__(self, path: Path, masker: Masker) -> None:
        self._path = path
        self._masker = masker

    async def append(self, backend: str, text: str) -> None:
        if text:
            await asyncio.to_thread(self._write, backend, text)

    def _write(self, backend: str, text: str) -> None:
        entry = f"=== {backend}\n{clip(self._masker.mask_log(text), MAX_RAW_LOG)}\n"
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                if file.tell() < MAX_RAW_LOG:
                    file.write(entry.encode(errors="replace"))
        except OSError as error:  # a full disk must not cost the answer
            log.warning("raw log not kept", path=str(self._path), error=str(error))
