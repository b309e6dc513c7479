"""What the hub knows of one run on a worker, and what it has yet to tell the worker."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from gateway.model.runner import Progress, RunSpec
from gateway.runners.temporal import wire
from gateway.runners.temporal.client import Execution, TemporalClient
from gateway.runners.temporal.hub.roster import TEMPORAL_DOWN, Roster
from gateway.runners.temporal.waiting import wake_waiters


class RemoteRunState:
    """Kept for the whole run, which may be sent to several workers before one takes it."""

    def __init__(
        self, client: TemporalClient, roster: Roster, run_id: str, spec: RunSpec | None
    ) -> None:
        self.progress: Progress | None = None  # what watchers are shown
        self.changed = asyncio.Event()  # wakes the watchers
        self.has_begun = False  # a worker has sent a heartbeat for it
        self.is_stopping = False
        self.poll_now = asyncio.Event()  # cuts short the monitor's pause
        self._client = client
        self._roster = roster
        self._run_id = run_id
        self._needs_slot = spec is None or spec.job not in wire.JOBS_WITHOUT_SLOT
        self._pinned_worker = spec.host if spec else ""
        self._last_heartbeat = b""
        self._reported_progress: Progress | None = None  # the content of that heartbeat
        # Both by request id, which is empty for the order to stop.
        self._unsent_orders: dict[str, wire.RunOrder] = {}
        self._orders_given: set[str] = set()

    def show(self, progress: Progress) -> None:
        if progress != self.progress:
            self.progress = progress
            wake_waiters(self.changed)

    def show_waiting(self, reason: str) -> None:
        self.show(Progress(blocked=reason, host=self._pinned_worker))

    def show_outage(self) -> None:
        """A run that has begun goes on without Temporal, so it is not shown as blocked."""
        if self._reported_progress:
            self.show(replace(self._reported_progress, step=TEMPORAL_DOWN))
        else:
            self.show_waiting(TEMPORAL_DOWN)

    async def read_heartbeat(self, execution: Execution) -> None:
        """Show the progress in the execution's latest heartbeat, if it has one."""
        if not execution.heartbeat:
            return
        self.has_begun = True
        if execution.heartbeat != self._last_heartbeat:  # unpacking a large one takes requests
            report = await self._client.unpack(wire.RunReport, execution.heartbeat)
            self._last_heartbeat = execution.heartbeat
            self._reported_progress = report.progress
        progress = self._reported_progress
        if not progress:
            return
        self.show(progress)
        if wire.takes_slot(progress):
            self.take_slot(progress.host)
        else:
            self.free_slot()

    def take_slot(self, worker: str) -> None:
        if self._needs_slot:
            self._roster.take_slot(self._run_id, worker)

    def free_slot(self) -> None:
        self._roster.free_slot(self._run_id)

    def add_order(self, order: wire.RunOrder) -> None:
        """Only the first order to stop counts, and only the first answer to each request."""
        if order.request_id in self._orders_given:
            return
        self._orders_given.add(order.request_id)
        self._unsent_orders[order.request_id] = order
        self.poll_now.set()

    @property
    def has_unsent_orders(self) -> bool:
        return bool(self._unsent_orders)

    async def send_orders(self, execution: Execution) -> None:
        """An order that could not be sent stays for the next time."""
        for order in list(self._unsent_orders.values()):
            await self._client.send_order(execution, order)
            del self._unsent_orders[order.request_id]
