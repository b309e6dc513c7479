"""A worker's standing heartbeat, by which hubs find it."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

import structlog
from temporalio import activity

from backends.background import BackgroundTask
from backends.types import BackendError
from gateway.runners.temporal import wire
from gateway.runners.temporal.client import Execution, TemporalClient
from gateway.runners.temporal.errors import Gone, Unreachable
from gateway.runners.temporal.waiting import RETRY_SECONDS, until_answered, wait_at_most
from gateway.runners.temporal.worker.offer import Offer

log = structlog.get_logger()

_ACTIVITY_ARRIVAL_SECONDS = 15  # after so long without the workflow's activity, register again
_CHALLENGE_SECONDS = 3  # a namesake that takes longer to answer counts as dead
_ANSWER_POLL_SECONDS = 0.1
_LOOK_SECONDS = 1  # between looks for news; background tasks do not say when they change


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
        self._send_now = asyncio.Event()

    @activity.defn(name=wire.PRESENCE)
    async def accept(self) -> None:
        """Leaves the activity open, and hands it to `run` to send its heartbeats."""
        self._task_tokens.put_nowait(activity.info().task_token)
        activity.raise_complete_async()

    @activity.defn(name=wire.CHALLENGE)
    async def answer_challenge(self) -> None:
        """A new process of our name wants to know whether we are alive."""
        self.announce_now()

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
        self.announce_now()

    def announce_now(self) -> None:
        """Send a heartbeat early, which also shows whether Temporal still has our workflow."""
        self._send_now.set()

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
        while answer := await self._challenge(namesake):
            presence = await self._client.unpack(wire.Presence, answer.heartbeat)
            if not presence.draining:
                raise BackendError(
                    f"A worker named {self._presence.name!r} is already running. "
                    "Give each worker its own WORKER_NAME."
                )
            await asyncio.sleep(_CHALLENGE_SECONDS)

    async def _challenge(self, namesake: Execution) -> Execution | None:
        """The namesake with a heartbeat that is newer than this call. None if it sends none."""
        before = await self._client.describe_again(namesake)
        if before is None or not before.is_running or not before.heartbeat:
            return None
        await self._client.challenge(namesake)
        give_up_at = time.monotonic() + _CHALLENGE_SECONDS
        while time.monotonic() < give_up_at:
            await asyncio.sleep(_ANSWER_POLL_SECONDS)
            later = await self._client.describe_again(namesake)
            if later is None or not later.is_running or not later.heartbeat:
                return None
            if later.heartbeat_at != before.heartbeat_at:
                return later
        return None

    async def _send_heartbeats(self, task_token: bytes) -> None:
        while True:
            self._send_now.clear()
            due_at = time.monotonic() + wire.PRESENCE_HEARTBEAT_SECONDS
            sent = await self._send_until_stored(task_token)
            while self._current_presence() == sent and not self._send_now.is_set():
                seconds_left = due_at - time.monotonic()
                if seconds_left <= 0:
                    break
                await wait_at_most(min(seconds_left, _LOOK_SECONDS), self._send_now)

    async def _send_until_stored(self, task_token: bytes) -> wire.Presence:
        has_warned = False
        while True:
            presence = self._current_presence()
            try:
                await self._client.heartbeat(task_token, await self._client.pack(presence))
                return presence
            except Unreachable as error:
                if not has_warned:
                    log.warning("lost Temporal; running turns go on", error=str(error))
                has_warned = True
            await asyncio.sleep(RETRY_SECONDS)

    def _current_presence(self) -> wire.Presence:
        return replace(self._presence, tasks=self._list_tasks())
