"""A worker's standing heartbeat, by which hubs find it."""

from __future__ import annotations

import asyncio
import contextlib
from dataclasses import replace

import structlog
from temporalio import activity

from backends.types import BackendError
from gateway.runners.temporal import wire
from gateway.runners.temporal.client import (
    Execution,
    Gone,
    TemporalClient,
    Unreachable,
    until_answered,
)

log = structlog.get_logger()


class Announcer:
    def __init__(self, link: TemporalClient, presence: wire.Presence) -> None:
        self._link = link
        self._presence = presence
        self._id = link.presence_workflow(presence.name)
        self._tokens: asyncio.Queue[bytes] = asyncio.Queue()

    @activity.defn(name=wire.PRESENCE)
    async def accept(self) -> None:
        self._tokens.put_nowait(activity.info().task_token)
        activity.raise_complete_async()

    async def run(self) -> None:
        """Raises `BackendError` if another live worker has our name."""
        while True:
            await until_answered(self._register)
            try:
                # The task arrives by the same polls as runs do, so it proves that they can.
                token = await asyncio.wait_for(self._tokens.get(), 15)
            except TimeoutError:
                continue
            log.info("worker ready", worker=self._presence.name, backends=self._presence.backends)
            with contextlib.suppress(Gone):
                await self._beat(token)

    def drain(self) -> None:
        self._presence = replace(self._presence, draining=True)

    async def withdraw(self) -> None:
        with contextlib.suppress(Unreachable):
            found = await self._link.describe(self._id)
            if found and found.queue == self._presence.queue:
                await self._link.terminate(found, "the worker stopped")

    async def _register(self) -> None:
        found = await self._link.describe(self._id)
        if found and found.running:
            if found.queue != self._presence.queue:
                await self._outlive(found)
            await self._link.terminate(found, "the worker registered again")
        queue = self._presence.queue
        await self._link.start(wire.PRESENCE, self._id, queue, b"", wire.PRESENCE_LIMIT)

    async def _outlive(self, other: Execution) -> None:
        """Wait until the previous holder of our name is seen to be silent."""
        while other.beat:
            await asyncio.sleep(3 * wire.BEAT_SECONDS)
            later = await self._link.describe(other.id, other.attempt)
            if not (later and later.running and later.beat) or later.beat_at == other.beat_at:
                return
            if not (await self._link.unpack(wire.Presence, later.beat)).draining:
                raise BackendError(
                    f"A worker named {self._presence.name!r} is already running. "
                    "Give each worker its own WORKER_NAME."
                )
            other = later

    async def _beat(self, token: bytes) -> None:
        reachable = True
        while True:
            try:
                await self._link.beat(token, await self._link.pack(self._presence))
                reachable = True
            except Unreachable as error:
                if reachable:
                    log.warning("lost Temporal; running turns go on", error=str(error))
                reachable = False
            await asyncio.sleep(wire.BEAT_SECONDS)
