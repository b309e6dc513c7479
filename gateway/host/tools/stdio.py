"""Talks to a server that is a child process.

The library's own transport cannot end what a server has started, nor find it after `kill -9`.
"""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

from backends.process.capture import Capture
from backends.process.spawn import Process, spawn
from backends.process.tasks import cancel_and_wait
from backends.text import clip, well_formed
from gateway.host.tools.errors import MAX_MESSAGE_BYTES, TOO_LARGE, ServerDown
from gateway.settings.servers.definitions import StdioServer

_CHUNK_BYTES = 2**16
_KEPT_STDERR_BYTES = 8_000
_QUOTED_STDERR_CHARS = 600
_EXIT_SECONDS = 1  # for a server to exit by itself, once a pipe has closed


class StdioLink:
    def __init__(
        self,
        server: StdioServer,
        base_env: Mapping[str, str],
        state_dir: Path | None,
        on_end: Callable[[], None],
    ) -> None:
        self._on_end = on_end
        self._server = server
        self._env = {**base_env, **server.env}
        self._state_dir = state_dir
        self._stderr = Capture(_KEPT_STDERR_BYTES)
        self._ending = ""

    def explain(self, symptom: str) -> str:
        """The cause of a failure: how the process ended, if it has, and what it wrote to stderr."""
        cause = self._ending or symptom
        said = clip(self._stderr.text().strip(), _QUOTED_STDERR_CHARS)
        return f"{cause} It wrote: {said}" if said else cause

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[tuple[Any, Any]]:
        process = await self._start()
        to_client, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
        draining = asyncio.create_task(self._stderr.drain(process.stderr))
        pumps = (
            asyncio.create_task(self._read(process, to_client, draining)),
            asyncio.create_task(_write(process, from_client)),
        )
        try:
            with to_client, incoming, outgoing, from_client:
                yield incoming, outgoing
        finally:
            try:
                await cancel_and_wait(*pumps, draining)
                process.stdin.close()  # only this ends a server inside `docker run`
            finally:
                await process.end()

    async def _start(self) -> Process:
        server = self._server
        try:
            return await spawn(
                server.argv, cwd=server.cwd, env=self._env, state_dir=self._state_dir
            )
        except OSError as error:
            if not os.path.isdir(server.cwd):
                raise ServerDown(f"Its cwd {server.cwd} is not a directory.") from None
            raise ServerDown(
                f"Its command {server.argv[0]} cannot be started: {error.strerror}. "
                "Install it, or give its whole path."
            ) from None

    async def _read(
        self,
        process: Process,
        to_client: MemoryObjectSendStream[SessionMessage],
        draining: asyncio.Task[None],
    ) -> None:
        with to_client:
            try:
                async for line in _lines(process.stdout):
                    if message := _message_in(line):
                        await to_client.send(SessionMessage(message))
                self._ending = await _how_it_ended(process, draining)
            except ServerDown as error:
                self._ending = str(error)
        self._on_end()


async def _write(process: Process, from_client: MemoryObjectReceiveStream[SessionMessage]) -> None:
    async for each in from_client:
        line = each.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
        with suppress(ConnectionError):  # the reader finds out that it has gone, and why
            process.stdin.write(line.encode())
            await process.stdin.drain()


async def _lines(stream: asyncio.StreamReader) -> AsyncIterator[bytearray]:
    line = bytearray()
    while chunk := await stream.read(_CHUNK_BYTES):
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            yield line + ending
            line.clear()
        line += rest
        if len(line) > MAX_MESSAGE_BYTES:
            raise ServerDown(TOO_LARGE)


def _message_in(line: bytearray) -> types.JSONRPCMessage | None:
    """None for a line that is no message, such as a banner or a log line.

    A message with half an emoji in it is repaired, since some servers cut their text there.
    """
    with suppress(ValueError):
        return types.jsonrpc_message_adapter.validate_json(line, by_name=False)
    with suppress(ValueError, RecursionError):
        mended = json.dumps(json.loads(line.decode(errors="replace")), ensure_ascii=False)
        return types.jsonrpc_message_adapter.validate_json(well_formed(mended), by_name=False)
    return None


async def _how_it_ended(process: Process, draining: asyncio.Task[None]) -> str:
    with suppress(TimeoutError):
        async with asyncio.timeout(_EXIT_SECONDS):
            await process.wait()
            await asyncio.wait([draining])
    if process.returncode is None:
        return "It closed its output."
    if process.returncode < 0:
        return f"It was ended by signal {-process.returncode}."
    return f"It exited with code {process.returncode}."
