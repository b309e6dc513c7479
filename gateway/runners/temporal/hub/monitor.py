"""Polls a run's workflow until its result comes, or there is no more hope of one."""

from __future__ import annotations

import asyncio
import time

from backends.process.tasks import cancel_and_wait
from gateway.runners.temporal import wire
from gateway.runners.temporal.client import Execution, TemporalClient
from gateway.runners.temporal.errors import Unreachable
from gateway.runners.temporal.hub.roster import Roster
from gateway.runners.temporal.hub.run_state import RemoteRunState
from gateway.runners.temporal.waiting import until_answered, wait_at_most

SILENCE_SECONDS = 10.0  # after so long without the run's heartbeat, its worker counts as dead
_RECONNECT_SECONDS = 15.0  # added after an outage, while workers find their way back

# Polls come quickly at the start and after an order, when news is likely, and then slow down.
_SHORTEST_PAUSE_SECONDS = 0.05
_USUAL_PAUSE_SECONDS = 0.25
_SLOWDOWN = 1.3


class ExecutionMonitor:
    """Brings the worker's heartbeats to the run's state, and the state's orders to the worker."""

    def __init__(
        self, client: TemporalClient, roster: Roster, state: RemoteRunState, execution: Execution
    ) -> None:
        self._client = client
        self._roster = roster
        self._state = state
        self._execution = execution
        self._last_heartbeat_at: int | None = None
        self._give_up_at = time.monotonic() + SILENCE_SECONDS
        self._pause = _SHORTEST_PAUSE_SECONDS

    async def wait_for_report(self) -> wire.RunReport | None:
        """The worker's final report. None if we should wait for it no longer."""
        report = asyncio.create_task(
            until_answered(lambda: self._client.final_report(self._execution))
        )
        report.add_done_callback(lambda _: self._state.poll_now.set())
        try:
            while not report.done():
                self._state.poll_now.clear()
                try:
                    if not await self._poll():
                        return None
                except Unreachable:
                    # The worker cannot send heartbeats either, so its silence means nothing.
                    self._state.show_outage()
                    self._give_up_at = time.monotonic() + SILENCE_SECONDS + _RECONNECT_SECONDS
                await wait_at_most(self._pause, self._state.poll_now)
                self._slow_down()
            return report.result()
        finally:
            await cancel_and_wait(report)

    async def _poll(self) -> bool:
        """Exchange news with the worker once. Returns whether it is worth waiting on."""
        latest = await self._client.describe_again(self._execution)
        if latest is None or not latest.is_running:
            return False

        if latest.heartbeat_at != self._last_heartbeat_at:
            await self._state.read_heartbeat(latest)
            self._last_heartbeat_at = latest.heartbeat_at
            self._give_up_at = time.monotonic() + SILENCE_SECONDS
        elif self._worker_is_dead():
            return False

        if not self._state.has_begun:
            # No work is lost by giving up on a run that has not begun.
            worker_has_left = self._roster.has_no_worker_on(self._execution.queue)
            return not (self._state.is_stopping or worker_has_left)

        if self._state.has_unsent_orders:
            await self._state.send_orders(self._execution)
            self._pause = _SHORTEST_PAUSE_SECONDS
        return True

    def _worker_is_dead(self) -> bool:
        is_silent = time.monotonic() > self._give_up_at
        return is_silent or self._roster.has_replaced_worker_on(self._execution.queue)

    def _slow_down(self) -> None:
        progress = self._state.progress
        waits_for_person = progress is not None and bool(progress.requests)
        longest = wire.RUN_HEARTBEAT_SECONDS if waits_for_person else _USUAL_PAUSE_SECONDS
        self._pause = min(self._pause * _SLOWDOWN, longest)
