"""Fits a message of any size into a payload, and streams its files between the two spools."""

from __future__ import annotations

import asyncio
import json
import uuid
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Protocol, TypeVar

from backends.text import paragraphs
from gateway.model.runner import File, RunSpec
from gateway.runners.temporal import wire
from gateway.spool import CHUNK_BYTES, Spool, SpoolError, SpoolWriter, open_file
from gateway.text import code

T = TypeVar("T")

# Temporal takes 2 MB in a payload and 50 MB in a workflow, so a large message goes in parts.
_MAX_INLINE_BYTES = 256 * 1024
_PART_BYTES = 1024 * 1024
# The first byte of a packed message says which form it has.
_INLINE = b"="
_IN_PARTS = b"@"


class PartStore(Protocol):
    async def store_part(self, name: str, part: bytes) -> None: ...

    async def read_part(self, name: str) -> bytes: ...


class _Unreadable(Exception):
    def __init__(self, file: File, reason: str) -> None:
        super().__init__(reason)
        self.file = file


class Packer:
    """Holds about one part in memory. A file that fails on the way never costs the answer."""

    def __init__(self, parts: PartStore, prefix: str, spool: Spool) -> None:
        self._parts = parts
        self._prefix = prefix
        self._spool = spool

    async def pack(self, message: object) -> bytes:
        """A large message is stored in parts, and the payload only says where to find them.

        An outcome's files are then deleted. A spec's stay, since it may have to be sent again.
        """
        try:
            packed = await self._store(message)
        except _Unreadable as error:
            return await self.pack(_without_file(message, error.file, str(error)))
        if isinstance(message, wire.RunReport):
            await self._discard(wire.files_of(message))
        return packed

    async def unpack(self, kind: type[T], packed: bytes, run_id: str = "") -> T:
        """The reverse of `pack`. Raises `WireError` if the message cannot be read.

        `run_id` is the run that an outcome's files are spooled for. A spec names its own.
        """
        reader = _Reader(self._parts, packed)
        length = int.from_bytes(await reader.read(wire.LENGTH_BYTES))
        message, sizes = wire.decode(kind, await reader.read(length))
        if isinstance(message, RunSpec):
            run_id = message.run_id

        received: list[File] = []
        try:
            for file, size in zip(wire.files_of(message), sizes, strict=True):
                end = reader.position + size
                try:
                    received.append(await self._receive(file, reader, end, run_id))
                except SpoolError as error:
                    message = _without_file(message, file, str(error))
                    await reader.skip_to(end)
        except BaseException:
            await self._discard(received)
            raise
        return wire.with_files(message, received)

    async def _store(self, message: object) -> bytes:
        name = f"{self._prefix}/part/{uuid.uuid4().hex}"
        count = 0
        pending = bytearray()
        async with aclosing(_encoded(message)) as chunks:
            async for chunk in chunks:
                pending += chunk
                while len(pending) > _PART_BYTES:
                    await self._parts.store_part(f"{name}/{count}", bytes(pending[:_PART_BYTES]))
                    del pending[:_PART_BYTES]
                    count += 1
        if count == 0 and len(pending) <= _MAX_INLINE_BYTES:
            return _INLINE + pending
        await self._parts.store_part(f"{name}/{count}", bytes(pending))
        return _IN_PARTS + json.dumps({"name": name, "parts": count + 1}).encode()

    async def _receive(self, file: File, reader: _Reader, end: int, run_id: str) -> File:
        with SpoolWriter(self._spool.new_path(run_id)) as writer:
            while reader.position < end:
                chunk = await reader.read(min(CHUNK_BYTES, end - reader.position))
                await asyncio.to_thread(writer.write, chunk)
            await asyncio.to_thread(writer.make_durable)
        return writer.as_file(file.name, file.media_type)

    async def _discard(self, files: Sequence[File]) -> None:
        for file in files:
            await asyncio.to_thread(self._spool.discard, file)


async def _encoded(message: object) -> AsyncGenerator[bytes, None]:
    yield wire.encode(message)
    for file in wire.files_of(message):
        try:
            with open_file(file) as content:
                while chunk := await asyncio.to_thread(content.read, CHUNK_BYTES):
                    yield chunk
        except (SpoolError, OSError) as error:
            raise _Unreadable(file, str(error)) from error


def _without_file(message: T, file: File, reason: str) -> T:
    """An answer goes on without the file, and says so. A request does not run without it."""
    if not isinstance(message, wire.RunReport) or not message.outcome:
        raise wire.WireError(f"{code(file.name)} did not reach the worker: {reason}.")
    outcome = replace(
        message.outcome,
        text=paragraphs(message.outcome.text, f"{code(file.name)} was not attached: {reason}."),
        files=tuple(other for other in message.outcome.files if other is not file),
    )
    return replace(message, outcome=outcome)


class _Reader:
    """Reads a packed message from its start, and fetches each part when it is needed."""

    def __init__(self, parts: PartStore, packed: bytes) -> None:
        self.position = 0
        self._parts = parts
        self._pending = bytearray()
        self._part_names: Iterator[str] = iter(())
        if packed.startswith(_IN_PARTS):
            index = json.loads(packed[1:])
            self._part_names = (f"{index['name']}/{number}" for number in range(index["parts"]))
        else:
            self._pending += packed[1:]

    async def read(self, size: int) -> bytes:
        while len(self._pending) < size:
            name = next(self._part_names, None)
            if name is None:
                raise wire.disagreement_on("the format")
            self._pending += await self._parts.read_part(name)
        data = bytes(self._pending[:size])
        del self._pending[:size]
        self.position += size
        return data

    async def skip_to(self, position: int) -> None:
        while self.position < position:
            await self.read(min(CHUNK_BYTES, position - self.position))
