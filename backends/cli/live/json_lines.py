"""JSON lines on a process's standard streams."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from backends.cli.records import Json, json_record
from backends.errors import BAD_JSON_ERRORS
from backends.process.spawn import Process, lines
from backends.process.tasks import cancel_and_wait

log = logging.getLogger(__name__)


class JsonLines:
    """Sends records to a process, and reads its records in the background.

    `receive` is given each record with its line, and an empty record for a line that holds none.
    `ended` is called after the last one.
    """

    def __init__(
        self, process: Process, receive: Callable[[Json, bytes], None], ended: Callable[[], None]
    ) -> None:
        self._process = process
        self._receive = receive
        self._answering: set[asyncio.Task[None]] = set()
        self._reader = asyncio.create_task(self._read(ended))

    def send(self, record: Json) -> None:
        if self._reader.done() or self._process.stdin.is_closing():
            raise ConnectionError("the process ended")
        self._process.stdin.write(json.dumps(record).encode() + b"\n")

    def answer(self, response: Coroutine[Any, Any, Json]) -> asyncio.Task[None]:
        """Send the response when it is ready, which may take a person, and read on meanwhile."""
        # A task of its own, so that the coroutine is closed even if ours never gets to start.
        responding = asyncio.create_task(response)
        task = asyncio.create_task(self._send_when_ready(responding))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)
        task.add_done_callback(lambda _: responding.cancel())
        return task

    async def close(self) -> None:
        await cancel_and_wait(self._reader, *self._answering)

    async def _send_when_ready(self, responding: asyncio.Task[Json]) -> None:
        with suppress(ConnectionError):
            self.send(await responding)

    async def _read(self, ended: Callable[[], None]) -> None:
        try:
            async for line in lines(self._process.stdout):
                with suppress(*BAD_JSON_ERRORS):
                    self._receive(json_record(line) or {}, line)
        except Exception:  # its calls hear only that the process has ended
            log.exception("could not read an agent's output")
        finally:
            ended()
