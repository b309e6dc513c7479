"""A worker's standing heartbeat, by which hubs find it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace

import structlog
from temporalio import activity

from backends.background import BackgroundTask
from backends.types import BackendError
from gateway.runners.temporal import wire
from gateway.runners.temporal.client import Execution, TemporalClient
from gateway.runners.temporal.errors import Gone, Unreachable
from gateway.runners.temporal.waiting import until_answered
from gateway.runners.temporal.worker.offer import Offer

log = structlog.get_logger()

_ACTIVITY_ARRIVAL_SECONDS = 15  # after so long without the workflow's activity, register again
_SILENCE_SECONDS = 3 * wire.HEARTBEAT_SECONDS  # after so long, a namesake counts as dead


class Announcer:
    """Keeps a workflow running under the worker's name, whose heartbeats carry its `Presence`."""

    def __init__(
        self,
        client: TemporalClient,
        presence: wire.Presence,
        list_tasks: Callable[[], tuple[BackgroundTask, ...]],
    ) -> None:
        self._client = client
        self._presence = presence
        self._list_tasks = list_tasks
        self._workflow_id = client.presence_workflow_id(presence.name)
        self._task_tokens: asyncio.Queue[bytes] = asyncio.Queue()

    @activity.defn(name=wire.PRESENCE)
    async def accept(self) -> None:
        """Leaves the activity open, and hands it to `run` to send its heartbeats."""
        self._task_tokens.put_nowait(activity.info().task_token)
        activity.raise_complete_async()

    async def run(self) -> None:
        """Announce the worker until cancelled. Raises `BackendError` if its name is taken."""
        while True:
            await until_answered(self._register)
            try:
                # The activity arrives by the same polls as runs do, so it proves that they can.
                task_token = await asyncio.wait_for(
                    self._task_tokens.get(), _ACTIVITY_ARRIVAL_SECONDS
                )
            except TimeoutError:
                log.warning("Temporal hands this worker no tasks; registering again")
                continue
            log.info("worker ready", worker=self._presence.name, backends=self._presence.backends)
            with contextlib.suppress(Gone):  # the workflow has timed out or was lost: start anew
                await self._send_heartbeats(task_token)

    def announce_offer(self, offer: Offer) -> None:
        self._presence = replace(self._presence, backends=offer.backends, problems=offer.problems)

    def announce_draining(self) -> None:
        self._presence = replace(self._presence, draining=True)

    async def withdraw(self) -> None:
        """End the workflow, unless a successor with our name has already replaced it."""
        with contextlib.suppress(Unreachable):
            execution = await self._client.describe(self._workflow_id)
            if execution and execution.queue == self._presence.queue:
                await self._client.terminate(execution, "the worker stopped")

    async def _register(self) -> None:
        queue = self._presence.queue
        existing = await self._client.describe(self._workflow_id)
        if existing and existing.is_running:
            if existing.queue != queue:
                await self._wait_until_namesake_is_silent(existing)
            await self._client.terminate(existing, "the worker registered again")
        await self._client.start(wire.PRESENCE, self._workflow_id, queue, b"", wire.PRESENCE_LIMIT)

    async def _wait_until_namesake_is_silent(self, namesake: Execution) -> None:
        """Another process has our name. Wait if it is draining, and give up if it is at work."""
        while namesake.heartbeat:
            await asyncio.sleep(_SILENCE_SECONDS)
            later = await self._client.describe_again(namesake)
            if later is None or not later.is_running or not later.heartbeat:
                return
            if later.heartbeat_at == namesake.heartbeat_at:
                return
            presence = await self._client.unpack(wire.Presence, later.heartbeat)
            if not presence.draining:
                raise BackendError(
                    f"A worker named {self._presence.name!r} is already running. "
                    "Give each worker its own WORKER_NAME."
                )
            namesake = later

    async def _send_heartbeats(self, task_token: bytes) -> None:
        was_reachable = True
        while True:
            try:
                packed = await self._client.pack(replace(self._presence, tasks=self._list_tasks()))
                await self._client.heartbeat(task_token, packed)
            except Unreachable as error:
                if was_reachable:
                    log.warning("lost Temporal; running turns go on", error=str(error))
                was_reachable = False
            else:
                was_reachable = True
            await asyncio.sleep(wire.HEARTBEAT_SECONDS)
