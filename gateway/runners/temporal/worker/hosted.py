"""One run on a worker: the local runner does the work, and this reports on it."""

from __future__ import annotations

import asyncio
import contextlib
from dataclasses import replace

import structlog

from gateway.model.runner import Outcome, Progress, RunLost, Runner, RunSpec
from gateway.runners.temporal import wire
from gateway.runners.temporal.client import Gone, TemporalClient, Unreachable, until_answered

log = structlog.get_logger()


class HostedRun:
    """It outlives any call to Temporal, so that an outage costs no work."""

    def __init__(
        self, link: TemporalClient, local: Runner, name: str, token: bytes, spec: RunSpec
    ) -> None:
        self.spec = spec
        self.ended = asyncio.Event()  # nothing of it runs any more
        self._link = link
        self._local = local
        self._name = name
        self._token = token
        self._progress = Progress(host=name)
        self._news = asyncio.Event()
        self._stored: Progress | None = None
        self._beaten = asyncio.Event()
        self._started = False
        self._stopping = False
        self._lost = ""

    @property
    def takes_slot(self) -> bool:
        idle = self.ended.is_set() or self._progress.requests
        return not idle and self.spec.job not in wire.SLOTLESS

    async def run(self, after: list[HostedRun]) -> None:
        """Execute once `after` have ended, and deliver the result."""
        try:
            # Nothing executes before this beat is stored. So a hub that ends the workflow, and
            # then finds no beat, knows that the run never started and never will.
            first = await self._link.pack(wire.Report(progress=self._progress))
            await until_answered(lambda: self._link.beat(self._token, first))
            async with asyncio.TaskGroup() as tasks:
                beats = tasks.create_task(self._beat())
                report = await self._execute(after)
                self.ended.set()
                if not beats.done():
                    await deliver(self._link, self._token, report)
                beats.cancel()
        except Gone:
            log.info("run withdrawn before it started", run_id=self.spec.run_id)
        finally:
            self.ended.set()

    async def stop(self) -> None:
        self._stopping = True
        if self._started:
            await self._local.cancel(self.spec.run_id)

    async def interrupt(self, why: str) -> None:
        """End the run as a crash would have, so that the hub recovers its turn."""
        if not self._stopping:
            self._lost = why
            await self.stop()

    async def _execute(self, after: list[HostedRun]) -> wire.Report:
        try:
            for earlier in after:
                await earlier.ended.wait()
            outcome = Outcome(text="", stopped=True) if self._stopping else await self._follow()
        except Exception as error:  # one run's fault must not take the worker's others with it
            log.exception("run failed", run_id=self.spec.run_id)
            await self._local.cancel(self.spec.run_id)
            why = f"Worker {self._name} failed on this turn ({type(error).__name__}); see its log."
            return wire.Report(progress=self._progress, lost=why)
        if self._lost and outcome.stopped:
            return wire.Report(progress=self._progress, lost=self._lost)
        return wire.Report(outcome=replace(outcome, host=self._name))

    async def _follow(self) -> Outcome:
        await self._local.start(self.spec)
        self._started = True
        if self._stopping:
            await self.stop()
        async for update in self._local.watch(self.spec.run_id):
            if isinstance(update, Outcome):
                return update
            if self._lost:
                continue  # recovery goes by what was in flight when we interrupted
            update = replace(update, host=self._name)
            if update != replace(self._progress, text=update.text):
                self._news.set()  # streaming text alone can wait for the next beat
            acting = update.tools != self._progress.tools
            self._progress = update
            if acting:
                await self._flush()
        raise RunLost

    async def _flush(self) -> None:
        """The local runner holds a call back while we linger, so a crash cannot hide it."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(wire.BEAT_SECONDS):
                while self._stored is not self._progress:
                    self._beaten.clear()
                    await self._beaten.wait()

    async def _beat(self) -> None:
        sent, packed = None, b""
        while True:
            await asyncio.sleep(0.05)  # changes come in bursts
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wire.BEAT_SECONDS):
                    await self._news.wait()
            self._news.clear()
            try:
                if (latest := self._progress) is not sent:
                    packed = await self._link.pack(wire.Report(progress=latest))
                    sent = latest
                await self._link.beat(self._token, packed)
                self._stored = sent
                self._beaten.set()
            except Unreachable:
                continue
            except Gone:
                if not self.ended.is_set():
                    log.warning("the hub gave up on this run; ending it", run_id=self.spec.run_id)
                    await self.stop()
                return


async def deliver(link: TemporalClient, token: bytes, report: wire.Report) -> None:
    packed = await until_answered(lambda: link.pack(report))
    with contextlib.suppress(Gone):
        await until_answered(lambda: link.complete(token, packed))
