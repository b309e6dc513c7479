"""Streams files between the spool and a platform's server."""

from __future__ import annotations

import asyncio
import io
from collections.abc import AsyncIterable
from pathlib import Path

from gateway.model.chat import MAX_FILE_BYTES, MAX_FILE_MIB, FileRef
from gateway.model.chat_errors import Refused
from gateway.model.runner import File
from gateway.spool import SpoolError, SpoolWriter, open_file


def check_size(file: FileRef, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Refused(f"{file.name} is larger than the limit of {MAX_FILE_MIB} MiB.")


async def save_download(file: FileRef, chunks: AsyncIterable[bytes], path: Path) -> File:
    """The size is checked as the bytes arrive, since the one that was announced may be false."""
    try:
        with SpoolWriter(path) as writer:
            async for chunk in chunks:
                check_size(file, writer.size + len(chunk))
                await asyncio.to_thread(writer.write, chunk)
    except SpoolError as error:
        raise Refused(f"{error}.") from error
    return writer.as_file(file.name, file.media_type)


def open_for_upload(file: File) -> io.BufferedIOBase:
    """Raise `Refused` if it is gone. aiohttp reads an open file piece by piece, in a thread."""
    try:
        return open_file(file)
    except SpoolError as error:
        raise Refused(f"{error}.") from error
