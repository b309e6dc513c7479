"""Keeps what the agents printed during a turn, for the operator to read."""

from __future__ import annotations

import asyncio
from pathlib import Path

import structlog

from backends.process.tasks import uninterrupted
from backends.text import clip
from gateway.masking import Masker

log = structlog.get_logger()

# The most that is kept of one call. A file that has reached this size takes no further call.
MAX_RAW_LOG = 2 * 2**20


class RawLog:
    """Writes in the background, so that neither a stop nor a fault in it can cost an answer.

    Leaving `async with` waits for what is still to be written.
    """

    def __init__(self, path: Path, masker: Masker) -> None:
        self._path = path
        self._masker = masker
        self._writes: list[asyncio.Task[None]] = []
        self._in_order = asyncio.Lock()

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *_: object) -> None:
        if self._writes:
            await uninterrupted(asyncio.wait(self._writes))

    def append(self, backend: str, text: str) -> None:
        if text:
            self._writes.append(asyncio.create_task(self._write_in_thread(backend, text)))

    async def _write_in_thread(self, backend: str, text: str) -> None:
        try:
            async with self._in_order:
                await asyncio.to_thread(self._write, backend, text)
        except Exception as error:  # such as a full disk
            log.warning("raw log not kept", path=str(self._path), error=repr(error))

    def _write(self, backend: str, text: str) -> None:
        entry = f"=== {backend}\n{clip(self._masker.mask_log(text), MAX_RAW_LOG)}\n"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab") as file:
            if file.tell() < MAX_RAW_LOG:
                file.write(entry.encode(errors="replace"))
