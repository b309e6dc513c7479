"""JSON lines on a process's standard streams."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from backends.cli.records import Json, json_record
from backends.errors import BAD_JSON_ERRORS
from backends.process.spawn import Process, lines
from backends.process.tasks import cancel_and_wait


class JsonLines:
    """Hands each record, with its line, to `receive`. `ended` follows the last one."""

    def __init__(
        self, process: Process, receive: Callable[[Json, bytes], None], ended: Callable[[], None]
    ) -> None:
        self._process, self._receive = process, receive
        self._tasks: set[asyncio.Task[None]] = set()
        self._reader = asyncio.create_task(self._read(ended))

    def send(self, record: Json) -> None:
        if self._reader.done() or self._process.stdin.is_closing():
            raise ConnectionError("the process ended")
        self._process.stdin.write(json.dumps(record).encode() + b"\n")

    def answer(self, response: Coroutine[Any, Any, Json]) -> asyncio.Task[None]:
        """Send the response when it is ready, which may take a person, and read on meanwhile."""
        waiting = asyncio.create_task(response)

        async def send() -> None:
            with suppress(ConnectionError):
                self.send(await waiting)

        task = asyncio.create_task(send())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: waiting.cancel())
        return task

    async def close(self) -> None:
        await cancel_and_wait(self._reader, *self._tasks)

    async def _read(self, ended: Callable[[], None]) -> None:
        try:
            async for line in lines(self._process.stdout):
                with suppress(*BAD_JSON_ERRORS):
                    self._receive(json_record(line) or {}, line)
        finally:
            ended()
