"""One run on a worker: the local runner does the work, and this reports on it."""

from __future__ import annotations

import asyncio
import contextlib
from dataclasses import replace

import structlog

from gateway.model.runner import Outcome, Progress, RunLost, Runner, RunSpec
from gateway.runners.temporal import wire
from gateway.runners.temporal.client import TemporalClient
from gateway.runners.temporal.errors import Gone, Unreachable
from gateway.runners.temporal.waiting import until_answered, wait_at_most

log = structlog.get_logger()

_SHORTEST_HEARTBEAT_PAUSE_SECONDS = 0.05  # changes come in bursts, which one heartbeat can carry


class HostedRun:
    """Goes on working when a request to Temporal fails, so that an outage costs no work."""

    def __init__(
        self,
        client: TemporalClient,
        local: Runner,
        worker_name: str,
        task_token: bytes,
        spec: RunSpec,
    ) -> None:
        self.spec = spec
        self.ended = asyncio.Event()  # nothing executes any more; the report may still be unsent
        self._client = client
        self._local = local
        self._worker_name = worker_name
        self._task_token = task_token
        self._progress = Progress(host=worker_name)
        self._has_news = asyncio.Event()  # brings the next heartbeat forward
        self._stored_progress: Progress | None = None  # the latest that Temporal has confirmed
        self._heartbeat_stored = asyncio.Event()
        self._has_started = False
        self._is_stopping = False
        self._interruption = ""  # why the worker itself stopped the run, if it did

    @property
    def takes_slot(self) -> bool:
        """A run takes none once it has ended, or while it waits for a person."""
        if self.ended.is_set() or self._progress.requests:
            return False
        return self.spec.job not in wire.JOBS_WITHOUT_SLOT

    async def run(self, after: list[HostedRun]) -> None:
        """Execute once the runs in `after` have ended, and deliver the result."""
        try:
            await self._store_first_heartbeat()
            async with asyncio.TaskGroup() as tasks:
                heartbeats = tasks.create_task(self._send_heartbeats())
                report = await self._execute(after)
                self.ended.set()
                hub_gave_up = heartbeats.done()
                if not hub_gave_up:
                    await deliver_report(self._client, self._task_token, report)
                heartbeats.cancel()
        except Gone:
            log.info("run withdrawn before it started", run_id=self.spec.run_id)
        finally:
            self.ended.set()

    async def stop(self) -> None:
        self._is_stopping = True
        if self._has_started:
            await self._local.cancel(self.spec.run_id)

    async def interrupt(self, reason: str) -> None:
        """End the run as a crash would have, so that the hub recovers its turn."""
        if not self._is_stopping:
            self._interruption = reason
            await self.stop()

    async def _store_first_heartbeat(self) -> None:
        """Nothing may execute before this returns.

        A hub that ends the workflow and then finds no heartbeat relies on that: it concludes that
        the run never began and never will, and may send it to another worker.
        """
        packed = await self._client.pack(wire.RunReport(progress=self._progress))
        await until_answered(lambda: self._client.heartbeat(self._task_token, packed))

    async def _execute(self, after: list[HostedRun]) -> wire.RunReport:
        try:
            for earlier in after:
                await earlier.ended.wait()
            if self._is_stopping:
                outcome = wire.STOPPED_EARLY
            else:
                outcome = await self._run_locally()
        except Exception as error:  # one run's fault must not take the worker's others with it
            log.exception("run failed", run_id=self.spec.run_id)
            await self._local.cancel(self.spec.run_id)
            fault = type(error).__name__
            reason = f"Worker {self._worker_name} failed on this turn ({fault}); see its log."
            return wire.RunReport(progress=self._progress, lost=reason)
        if self._interruption and outcome.stopped:
            return wire.RunReport(progress=self._progress, lost=self._interruption)
        return wire.RunReport(outcome=replace(outcome, host=self._worker_name))

    async def _run_locally(self) -> Outcome:
        await self._local.start(self.spec)
        self._has_started = True
        if self._is_stopping:  # the order came while the run was starting
            await self.stop()
        async for update in self._local.watch(self.spec.run_id):
            if isinstance(update, Outcome):
                return update
            # The hub's recovery goes by what was in flight at the moment of an interruption.
            if not self._interruption:
                await self._record(replace(update, host=self._worker_name))
        raise RunLost

    async def _record(self, progress: Progress) -> None:
        previous = self._progress
        self._progress = progress
        at_most_text_changed = progress == replace(previous, text=progress.text)
        if not at_most_text_changed:  # streaming text can wait for the next regular heartbeat
            self._has_news.set()
        if progress.tools != previous.tools:
            # The local runner holds a tool call back until its watcher asks for the next update.
            # By waiting here we have the tool call stored before it acts, so no crash hides it.
            await self._wait_briefly_until_stored()

    async def _wait_briefly_until_stored(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(wire.HEARTBEAT_SECONDS):
                while self._stored_progress is not self._progress:
                    self._heartbeat_stored.clear()
                    await self._heartbeat_stored.wait()

    async def _send_heartbeats(self) -> None:
        """Returns only when the workflow is gone, which means that the hub gave up on the run."""
        packed_progress: Progress | None = None  # packing a large one again would store it again
        packed = b""
        while True:
            await asyncio.sleep(_SHORTEST_HEARTBEAT_PAUSE_SECONDS)
            await wait_at_most(wire.HEARTBEAT_SECONDS, self._has_news)
            self._has_news.clear()
            progress = self._progress
            try:
                if progress is not packed_progress:
                    packed = await self._client.pack(wire.RunReport(progress=progress))
                    packed_progress = progress
                await self._client.heartbeat(self._task_token, packed)
            except Unreachable:
                continue
            except Gone:
                if not self.ended.is_set():
                    log.warning("the hub gave up on this run; ending it", run_id=self.spec.run_id)
                    await self.stop()
                return
            self._stored_progress = progress
            self._heartbeat_stored.set()


async def deliver_report(client: TemporalClient, task_token: bytes, report: wire.RunReport) -> None:
    """Complete a run's activity, waiting out any outage. Does nothing if the hub has given up."""
    packed = await until_answered(lambda: client.pack(report))
    with contextlib.suppress(Gone):
        await until_answered(lambda: client.complete(task_token, packed))
