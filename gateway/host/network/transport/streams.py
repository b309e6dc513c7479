"""Connections as streams of bytes, which hold little in memory however fast either end is."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from typing import Self

_CHUNK_BYTES = 2**16
_LINGER_SECONDS = 2


class _Protocol(asyncio.StreamReaderProtocol):
    """Tells of a hang-up as it happens, even while nobody reads."""

    has_hung_up = False
    on_hang_up: Callable[[], None] | None = None

    def eof_received(self) -> bool | None:
        self._hang_up()
        return super().eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._hang_up()
        super().connection_lost(exc)

    def _hang_up(self) -> None:
        if self.on_hang_up and not self.has_hung_up:
            self.on_hang_up()
        self.has_hung_up = True


class Stream:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, protocol: _Protocol
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._protocol = protocol
        self._unread = b""
        self._reading = asyncio.Lock()  # a cancelled upload may still be inside `read`

    @classmethod
    async def over(
        cls, connected: socket.socket, *, tls: ssl.SSLContext | None = None, name: str | None = None
    ) -> Self:
        """Takes the socket over. With `tls`, the other end must have a certificate for `name`."""
        loop = asyncio.get_running_loop()
        reader = asyncio.StreamReader(_CHUNK_BYTES)
        transport, protocol = await loop.create_connection(
            lambda: _Protocol(reader), sock=connected, ssl=tls, server_hostname=name
        )
        if tls is None:
            # A write then returns only when the kernel has all of it, so `close` loses nothing.
            transport.set_write_buffer_limits(0)
        return cls(reader, asyncio.StreamWriter(transport, protocol, reader, loop), protocol)

    async def read(self) -> bytes:
        """The next bytes, or none at the end."""
        async with self._reading:
            data, self._unread = self._unread, b""
            return data or await self._reader.read(_CHUNK_BYTES)

    def unread(self, data: bytes) -> None:
        self._unread = data + self._unread

    async def write(self, data: bytes) -> None:
        self._writer.write(data)
        await self._writer.drain()

    def end_writing(self) -> None:
        if self._writer.can_write_eof():
            self._writer.write_eof()
        else:
            self._writer.close()

    async def linger(self) -> None:
        """Read until the other end has finished sending.

        Closing a socket with unread data resets the connection, and our last response could be
        lost.
        """
        with contextlib.suppress(OSError):
            self.end_writing()
            async with asyncio.timeout(_LINGER_SECONDS):
                while await self.read():
                    pass

    def close(self) -> None:
        self._writer.transport.abort()

    @contextlib.asynccontextmanager
    async def while_connected(self) -> AsyncIterator[None]:
        """If the other end hangs up, cancel the block and raise `ConnectionResetError`."""
        if self._protocol.has_hung_up:
            raise ConnectionResetError
        try:
            async with asyncio.timeout(None) as deadline:
                self._protocol.on_hang_up = lambda: deadline.reschedule(0)
                yield
        except TimeoutError:
            if deadline.expired():
                raise ConnectionResetError from None
            raise
        finally:
            self._protocol.on_hang_up = None


async def join(one: Stream, other: Stream) -> None:
    """Carry bytes both ways, until both ends have finished or either fails."""
    try:
        async with asyncio.TaskGroup() as directions:
            directions.create_task(_carry(one, other))
            directions.create_task(_carry(other, one))
    except* OSError:
        pass


async def _carry(source: Stream, target: Stream) -> None:
    while data := await source.read():
        await target.write(data)
    target.end_writing()


async def readable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    is_readable = asyncio.Event()
    loop.add_reader(descriptor, is_readable.set)
    try:
        await is_readable.wait()
    finally:
        loop.remove_reader(descriptor)
