"""One run on a worker: the local runner does the work, and this reports on it."""

from __future__ import annotations

import asyncio
import contextlib
from dataclasses import replace

import structlog

from backends.types import Decision
from gateway.model.runner import Outcome, Progress, RunLost, Runner, RunSpec
from gateway.runners.temporal import wire
from gateway.runners.temporal.client import TemporalClient
from gateway.runners.temporal.errors import Gone
from gateway.runners.temporal.waiting import RETRY_SECONDS, until_answered
from gateway.runners.temporal.worker.heartbeats import Heartbeats
from gateway.runners.temporal.worker.slots import WorkerSlots

log = structlog.get_logger()


class HostedRun:
    """Goes on working when a request to Temporal fails, so that an outage costs no work."""

    def __init__(
        self,
        client: TemporalClient,
        local: Runner,
        slots: WorkerSlots,
        worker_name: str,
        task_token: bytes,
        spec: RunSpec,
    ) -> None:
        self.spec = spec
        self.ended = asyncio.Event()  # nothing executes any more; the report may still be unsent
        self.was_given_up = False  # by the hub, or by a Temporal that lost its database
        self._client = client
        self._local = local
        self._slots = slots
        self._needs_slot = spec.job not in wire.JOBS_WITHOUT_SLOT
        self._worker_name = worker_name
        self._task_token = task_token
        self._heartbeats = Heartbeats(client, task_token, spec.run_id, Progress(host=worker_name))
        self._answers: asyncio.Queue[tuple[str, Decision]] = asyncio.Queue()
        self._answered: set[str] = set()  # the ids of the requests whose answers were passed on
        self._has_started = False
        self._is_stopping = False
        self._interruption = ""  # why the worker itself stopped the run, if it did

    def try_take_slot(self) -> bool:
        """Whether it may work now. `run` gives the slot back."""
        return not self._needs_slot or self._slots.try_take(self)

    async def run(self, after: list[HostedRun]) -> None:
        """Execute once the runs in `after` have ended, and deliver the result."""
        try:
            # Nothing may execute before this. A hub that ends the workflow and then finds no
            # heartbeat concludes that the run never began, and may send it to another worker.
            await self._heartbeats.store_first()
            async with asyncio.TaskGroup() as tasks:
                reporting = tasks.create_task(self._keep_reporting())
                answering = tasks.create_task(self._pass_on_answers())
                report = await self._execute(after)
                answering.cancel()
                self._end()
                if not self.was_given_up:
                    await deliver_report(self._client, self._task_token, report)
                reporting.cancel()
        except Gone:
            log.info("run withdrawn before it started", run_id=self.spec.run_id)
        finally:
            self._end()

    def answer(self, request_id: str, decision: Decision) -> None:
        """The run hears it once it has a slot in which to act on it."""
        self._answers.put_nowait((request_id, decision))

    async def stop(self) -> None:
        self._is_stopping = True
        if self._has_started:
            await self._local.cancel(self.spec.run_id)
        self._heartbeats.stop_holding_back()

    async def interrupt(self, reason: str) -> None:
        """End the run as a crash would have, so that the hub recovers its turn."""
        if not self._is_stopping:
            self._interruption = reason
            await self.stop()

    def _end(self) -> None:
        self.ended.set()
        self._slots.give_back(self)

    async def _execute(self, after: list[HostedRun]) -> wire.RunReport:
        try:
            for earlier in after:
                await earlier.ended.wait()
            if self._is_stopping:
                outcome = wire.STOPPED_EARLY
            else:
                outcome = await self._run_locally()
        except Exception as error:
            log.exception("run failed", run_id=self.spec.run_id)
            # The hub may retry a lost run at once, so its agent must have ended by then.
            await self.stop()
            await self._wait_for_local_end()
            reason = describe_fault(self._worker_name, error)
            return wire.RunReport(progress=self._heartbeats.progress, lost=reason)
        if self._interruption and outcome.stopped:
            return wire.RunReport(progress=self._heartbeats.progress, lost=self._interruption)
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

    async def _wait_for_local_end(self) -> None:
        while True:
            try:
                with contextlib.suppress(RunLost):
                    async for _ in self._local.watch(self.spec.run_id):
                        pass
                return
            except Exception:  # the fault is in its snapshots, but its outcome needs none
                await asyncio.sleep(RETRY_SECONDS)

    async def _record(self, progress: Progress) -> None:
        previous = self._heartbeats.progress
        self._heartbeats.show(progress)
        self._match_slot()
        if progress.tools != previous.tools:
            # The local runner holds a tool call back until its watcher asks for the next update.
            # By waiting here we have the tool call stored before it acts, so no crash hides it.
            await self._heartbeats.wait_until_stored()

    def _match_slot(self) -> None:
        if not self._needs_slot:
            return
        progress = self._heartbeats.progress
        asked = {progress.slot_request, *(request.id for request in progress.requests)}
        is_about_to_go_on = bool(asked & self._answered)
        if is_about_to_go_on or wire.takes_slot(progress):
            self._slots.take_at_once(self)
        else:
            self._slots.give_back(self)

    async def _pass_on_answers(self) -> None:
        while True:
            request_id, decision = await self._answers.get()
            if not self.try_take_slot():
                step = f"Waiting for a free slot on worker {self._worker_name}."
                self._heartbeats.show(replace(self._heartbeats.progress, step=step))
            # An update that was on its way may give the slot back before we wake.
            while not self.try_take_slot():
                await self._slots.take(self)
            self._answered.add(request_id)
            self._match_slot()  # the request may have been withdrawn meanwhile
            await self._local.answer(self.spec.run_id, request_id, decision)

    async def _keep_reporting(self) -> None:
        """A run that nobody can hear of is ended."""
        try:
            await self._heartbeats.keep_sending()
        except Gone:
            self.was_given_up = True
            if not self.ended.is_set():
                log.warning("the hub gave up on this run; ending it", run_id=self.spec.run_id)
                await self.stop()
        except Exception as error:
            log.exception("could not report on a run; ending it", run_id=self.spec.run_id)
            await self.interrupt(describe_fault(self._worker_name, error))


def describe_fault(worker_name: str, error: Exception) -> str:
    return f"Worker {worker_name} failed on this turn ({type(error).__name__}); see its log."


async def deliver_report(client: TemporalClient, task_token: bytes, report: wire.RunReport) -> None:
    """Complete a run's activity, waiting out any outage. Does nothing if the hub has given up."""
    packed = await until_answered(lambda: client.pack(report))
    with contextlib.suppress(Gone):
        await until_answered(lambda: client.complete(task_token, packed))
