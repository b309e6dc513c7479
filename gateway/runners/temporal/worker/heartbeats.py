"""Keeps one run's latest progress stored in Temporal."""

from __future__ import annotations

import asyncio
from dataclasses import replace

import structlog

from gateway.model.runner import Progress
from gateway.runners.temporal import wire
from gateway.runners.temporal.client import TemporalClient
from gateway.runners.temporal.errors import Unreachable
from gateway.runners.temporal.waiting import until_answered, wait_at_most, wake_waiters

log = structlog.get_logger()

_SHORTEST_PAUSE_SECONDS = 0.05  # changes come in bursts, which one heartbeat can carry


class Heartbeats:
    """Its requests raise `Gone` once the hub has given up on the run."""

    def __init__(
        self, client: TemporalClient, task_token: bytes, run_id: str, progress: Progress
    ) -> None:
        self.progress = progress
        self._client = client
        self._task_token = task_token
        self._run_id = run_id
        self._has_news = asyncio.Event()  # brings the next heartbeat forward
        self._packed = b""
        self._packed_progress: Progress | None = None  # packing a large one again stores it again
        self._stored_progress: Progress | None = None  # the latest that Temporal has confirmed
        self._is_cut_off = False  # the last heartbeat failed
        self._has_warned = False  # in this outage
        self._holds_back = True
        self._changed = asyncio.Event()

    def show(self, progress: Progress) -> None:
        at_most_text_changed = progress == replace(self.progress, text=progress.text)
        self.progress = progress
        if not at_most_text_changed:  # streaming text can wait for the next regular heartbeat
            self._has_news.set()

    async def store_first(self) -> None:
        await until_answered(self._send)

    async def keep_sending(self) -> None:
        while True:
            await asyncio.sleep(_SHORTEST_PAUSE_SECONDS)
            await wait_at_most(wire.RUN_HEARTBEAT_SECONDS, self._has_news)
            self._has_news.clear()
            try:
                await self._send()
            except Unreachable:
                self._is_cut_off = True
            else:
                self._is_cut_off = self._has_warned = False
            wake_waiters(self._changed)

    async def wait_until_stored(self) -> None:
        """Wait for a Temporal that is slow, but not for one that is away: an outage stops no work.

        A request's own time limit tells the two apart.
        """
        while self._holds_back and self._stored_progress is not self.progress:
            if self._is_cut_off:
                self._warn_once()
                return
            await self._changed.wait()

    def stop_holding_back(self) -> None:
        self._holds_back = False
        wake_waiters(self._changed)

    async def _send(self) -> None:
        progress = self.progress
        if progress is not self._packed_progress:
            self._packed = await self._client.pack(wire.RunReport(progress=progress))
            self._packed_progress = progress
        await self._client.heartbeat(self._task_token, self._packed)
        self._stored_progress = progress

    def _warn_once(self) -> None:
        if not self._has_warned:
            log.warning(
                "Temporal is away, so tool calls run without being stored first",
                run_id=self._run_id,
            )
        self._has_warned = True
