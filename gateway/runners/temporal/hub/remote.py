"""One run as the hub sees it: placed on a worker, then followed to its end."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import replace

from backends.types import Decision, ErrorKind
from gateway.model.runner import Outcome, Progress, RunLost, RunSpec
from gateway.runners.temporal import wire
from gateway.runners.temporal.client import (
    Execution,
    Gone,
    TemporalClient,
    Unreachable,
    until_answered,
)
from gateway.runners.temporal.hub.roster import TEMPORAL_DOWN, Roster

SILENCE_SECONDS = 10.0  # then a worker counts as dead
_RECONNECT_SECONDS = 15.0  # added after an outage, while workers find their way back
_POLL_SECONDS = 0.25


class RemoteRun:
    def __init__(
        self, link: TemporalClient, roster: Roster, run_id: str, spec: RunSpec | None
    ) -> None:
        """Without a spec, it can only reattach."""
        self._unsent = spec is not None  # certain that no worker has it, or can come to have it
        self._link = link
        self._roster = roster
        self._id = run_id
        self._spec = spec
        self._progress: Progress | None = None
        self._beat = b""
        self._reported: Progress | None = None  # what `_beat` says
        self._begun = False
        self._stopping = False
        self._orders: dict[str, wire.Control] = {}  # to be sent
        self._ordered: set[str] = set()
        self._changed = asyncio.Event()
        self._nudge = asyncio.Event()
        self.task = asyncio.create_task(self._drive())
        self.task.add_done_callback(self._ended)

    @property
    def withdrawn(self) -> bool:
        return self._stopping and self._unsent

    async def watch(self) -> AsyncIterator[Progress | Outcome]:
        seen = None
        while True:
            if self._progress is not None and self._progress is not seen:
                yield (seen := self._progress)
            elif not self.task.done():
                await self._changed.wait()
            elif self.task.cancelled() and self.withdrawn:
                yield Outcome(text="", stopped=True)
                return
            elif self.task.cancelled():
                raise RunLost("The hub shut down while following this turn.")
            else:
                yield self.task.result()
                return

    async def settled(self) -> None:
        """Wait a moment for the run to begin, or to say why not."""
        if self._progress is None and not self.task.done():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(2 * wire.BEAT_SECONDS):
                    await self._changed.wait()

    def answer(self, request_id: str, decision: Decision) -> None:
        self._order(wire.Control(run_id=self._id, request_id=request_id, decision=decision))

    def cancel(self) -> None:
        self._stopping = True
        if self._unsent:
            self.task.cancel()
        self._order(wire.Control(run_id=self._id, stop=True))

    def _order(self, order: wire.Control) -> None:
        if order.request_id not in self._ordered:
            self._ordered.add(order.request_id)
            self._orders[order.request_id] = order
            self._nudge.set()

    async def _drive(self) -> Outcome:
        try:
            while True:
                try:
                    if outcome := await self._attempt():
                        return outcome
                except Unreachable:
                    self._show_outage()
                    await asyncio.sleep(wire.BEAT_SECONDS / 2)
        except wire.WireError as error:
            if execution := await until_answered(lambda: self._link.describe(self._workflow)):
                await until_answered(
                    lambda: self._link.terminate(execution, "the hub cannot read it")
                )
            return Outcome(text=str(error), is_error=True, error_kind=ErrorKind.FAILED)

    @property
    def _workflow(self) -> str:
        return self._link.run_workflow(self._id)

    async def _attempt(self) -> Outcome | None:
        """Follow what Temporal has under our id. If that came to nothing, send the run anew."""
        if execution := await self._link.describe(self._workflow):
            self._unsent = False
            if outcome := await self._follow(execution):
                return outcome
            self._roster.shun(execution.queue)
        self._roster.release(self._id)
        if self._begun:
            raise RunLost("Temporal lost its record of this turn.")
        if self._spec is None and not (execution and self._stopping):
            raise RunLost("")
        self._unsent = True
        if self._spec is None or self._stopping:
            return Outcome(text="", stopped=True)
        await self._send(self._spec)
        return None

    async def _send(self, spec: RunSpec) -> None:
        while isinstance(worker := self._roster.choose(spec), str):
            self._show(Progress(blocked=worker, host=spec.host))
            await self._roster.changed()
        self._hold(worker.name)
        packed = await self._link.pack(spec)
        self._unsent = False
        await self._link.start(wire.RUN, self._workflow, worker.queue, packed, wire.RUN_LIMIT)

    async def _follow(self, execution: Execution) -> Outcome | None:
        """None if Temporal has no sign that the run started."""
        worker = self._link.worker_of(execution.queue)
        if not self._begun:
            self._hold(worker)
        report = await self._monitor(execution)
        if report is None:
            # Ending the workflow settles any race: the worker can add nothing after it.
            await self._link.terminate(execution, "the hub gave up on it")
            report = await self._result(execution)
        if report is None:
            began = self._begun
            last = await self._link.describe(execution.id, execution.attempt)
            if last and last.beat:
                await self._read(last)
            if not (self._begun and last):
                return None
            if self._stopping and not began:
                return Outcome(text="", stopped=True)  # it began as we withdrew it
            raise RunLost(f"Worker {worker} stopped responding during this turn.")
        if report.progress:
            self._show(report.progress)
        if report.lost:
            raise RunLost(report.lost)
        return report.outcome

    async def _monitor(self, execution: Execution) -> wire.Report | None:
        """Relay snapshots and orders until the result comes, or there is no hope of one."""
        result = asyncio.create_task(until_answered(lambda: self._result(execution)))
        result.add_done_callback(lambda _: self._nudge.set())
        deadline = time.monotonic() + SILENCE_SECONDS
        pause, beat_at = 0.05, -1
        try:
            while not result.done():
                self._nudge.clear()
                try:
                    latest = await self._link.describe(execution.id, execution.attempt)
                    if latest is None or not latest.running:
                        return None
                    if latest.beat_at != beat_at:
                        await self._read(latest)
                        beat_at, deadline = latest.beat_at, time.monotonic() + SILENCE_SECONDS
                    elif time.monotonic() > deadline or self._roster.replaced(execution.queue):
                        return None
                    if self._begun:
                        pause = 0.05 if await self._send_orders(execution) else pause
                    elif self._stopping or self._roster.misses(execution.queue):
                        return None
                except Unreachable:
                    self._show_outage()
                    deadline = time.monotonic() + SILENCE_SECONDS + _RECONNECT_SECONDS
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._nudge.wait()
                waiting = self._progress is not None and self._progress.requests
                pause = min(pause * 1.3, wire.BEAT_SECONDS if waiting else _POLL_SECONDS)
            return result.result()
        finally:
            result.cancel()
            await asyncio.wait([result])

    async def _result(self, execution: Execution) -> wire.Report | None:
        try:
            packed = await self._link.result(execution)
        except Gone:
            return None
        return await self._link.unpack(wire.Report, packed) if packed else None

    async def _send_orders(self, execution: Execution) -> bool:
        orders = list(self._orders.values())
        for order in orders:
            await self._link.control(execution, order)
            del self._orders[order.request_id]
        return bool(orders)

    async def _read(self, execution: Execution) -> None:
        if not execution.beat:
            return
        self._begun = True
        if execution.beat != self._beat:
            report = await self._link.unpack(wire.Report, execution.beat)
            self._beat, self._reported = execution.beat, report.progress
        if progress := self._reported:
            self._show(progress)
            if progress.requests:
                self._roster.release(self._id)
            else:
                self._hold(progress.host)

    def _hold(self, worker: str) -> None:
        if self._spec is None or self._spec.job not in wire.SLOTLESS:
            self._roster.hold(self._id, worker)

    def _show_outage(self) -> None:
        if self._reported:
            self._show(replace(self._reported, step=TEMPORAL_DOWN))
        else:
            self._show(Progress(blocked=TEMPORAL_DOWN, host=self._spec.host if self._spec else ""))

    def _show(self, progress: Progress) -> None:
        if progress != self._progress:
            self._progress = progress
            self._wake()

    def _ended(self, task: asyncio.Task[Outcome]) -> None:
        if not task.cancelled():
            task.exception()  # it is for the watchers, and there may be none
        self._spec = None
        self._roster.release(self._id)
        self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()
