"""Downloads the files that one turn brings in, up to a limit."""

from __future__ import annotations

import asyncio

from gateway.hub.context import HubContext
from gateway.hub.retry import with_retries
from gateway.model.chat import MAX_FILE_BYTES, FileRef, Message
from gateway.model.chat_errors import Refused
from gateway.model.runner import File
from gateway.spool import open_file

MAX_TURN_FILES = 20
MAX_TURN_MIB = 250
MAX_PASTED_BYTES = 256 * 1024  # in all; a paste that does not fit stays a file
_ATTEMPTS = 3


class TurnFiles:
    def __init__(self, context: HubContext, run_id: str) -> None:
        self._context = context
        self._run_id = run_id
        self._files_asked_for = 0
        self._downloaded_bytes = 0
        self._pasted_bytes = 0

    async def download(self, message: Message, reference: FileRef) -> File:
        """Raise `ChatError` if the file cannot be had, or would pass the turn's limit."""
        self._files_asked_for += 1
        if self._files_asked_for > MAX_TURN_FILES or not self._fits(reference.size):
            raise _over_limit()
        platform = self._context.platform_of(message.place)
        path = self._context.spool.new_path(self._run_id)
        file = await with_retries(
            lambda: platform.download(message, reference, path),
            attempts=_ATTEMPTS,
            clock=self._context.clock,
        )
        if not self._fits(file.size):  # its size was announced wrongly, or not at all
            await asyncio.to_thread(self._context.spool.discard, file)
            raise _over_limit()
        self._downloaded_bytes += file.size
        return file

    async def take_as_text(self, paste: File) -> str | None:
        """The text of a paste, whose file is then gone. None if it is too long for a prompt."""
        if self._pasted_bytes + paste.size > MAX_PASTED_BYTES:
            return None
        self._pasted_bytes += paste.size
        return await asyncio.to_thread(self._read_and_discard, paste)

    def _read_and_discard(self, file: File) -> str:
        with open_file(file) as content:
            text = content.read().decode(errors="replace")
        self._context.spool.discard(file)
        return text

    def _fits(self, size: int) -> bool:
        # One that is too large by itself is the platform's to refuse, with the limit for a file.
        return self._downloaded_bytes + min(size, MAX_FILE_BYTES) <= MAX_TURN_MIB * 2**20


def _over_limit() -> Refused:
    return Refused(
        f"a turn takes at most {MAX_TURN_FILES} files and {MAX_TURN_MIB} MiB. "
        "Send it in another message."
    )
