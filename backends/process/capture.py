"""Keeping a child's output without letting it fill our memory."""

from __future__ import annotations

import asyncio

from backends.text import omission_note

MAX_LOG_BYTES = 2**20
_CHUNK_BYTES = 2**16


class Capture:
    """The start and the end of a stream, within a size limit."""

    def __init__(self, limit: int = MAX_LOG_BYTES) -> None:
        self._limit = limit
        self._middle = limit // 2
        self._data = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._data += data
        if len(self._data) > 2 * self._limit:  # trimming on every addition would be quadratic
            self._trim()

    async def drain(self, stream: asyncio.StreamReader) -> None:
        """Add all that the stream gives, until it ends."""
        while chunk := await stream.read(_CHUNK_BYTES):
            self.add(chunk)

    def bytes(self) -> bytearray:
        """What was kept, with a note where the middle was dropped."""
        self._trim()
        note = omission_note(self._dropped, "bytes").encode() if self._dropped else b""
        return self._data[: self._middle] + note + self._data[self._middle :]

    def text(self) -> str:
        return self.bytes().decode(errors="replace")

    def _trim(self) -> None:
        excess = len(self._data) - self._limit
        if excess > 0:
            del self._data[self._middle : self._middle + excess]
            self._dropped += excess
