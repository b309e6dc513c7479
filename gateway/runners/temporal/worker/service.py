"""A connected worker: it takes runs and orders from its task queue until it is stopped."""

from __future__ import annotations

import asyncio
import contextlib

import structlog
from temporalio import activity
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from backends.process.tasks import cancel_and_wait
from gateway.model.runner import ONLY_LOOK, RunSpec
from gateway.runners.local import LocalRunner
from gateway.runners.temporal import wire
from gateway.runners.temporal.client import TemporalClient
from gateway.runners.temporal.errors import Gone, Unreachable
from gateway.runners.temporal.waiting import until_answered
from gateway.runners.temporal.worker.hosted import HostedRun, deliver_report, describe_fault
from gateway.runners.temporal.worker.offer import Offer, keep_offering
from gateway.runners.temporal.worker.presence import Announcer
from gateway.runners.temporal.worker.slots import WorkerSlots
from gateway.runners.temporal.worker.workflows import PresenceWorkflow, RunWorkflow
from gateway.settings import Settings

log = structlog.get_logger()

_INTERRUPTION_SECONDS = 6  # for interrupted runs to end, and to report it
_SIGN_OFF_SECONDS = 3


class WorkerService:
    def __init__(
        self, settings: Settings, client: TemporalClient, local: LocalRunner, offer: Offer
    ) -> None:
        self._client = client
        self._local = local
        self._grace_seconds = settings.shutdown_grace_seconds
        self._name = settings.worker_name
        self._queue = client.new_queue(self._name)
        presence = wire.Presence(
            name=self._name,
            queue=self._queue,
            slots=settings.max_concurrent_turns,
            backends=offer.backends,
            problems=offer.problems,
        )
        self._announcer = Announcer(client, presence, local.background_tasks)
        self._slots = WorkerSlots(presence.slots)
        self._task_group = asyncio.TaskGroup()
        self._run_tasks: set[asyncio.Task[None]] = set()
        self._runs: dict[str, HostedRun] = {}
        self._is_draining = False

    async def serve(self, stop: asyncio.Event) -> None:
        """Serve until `stop` is set or polling fails, and then drain."""
        announcer = self._announcer
        sdk_worker = Worker(
            self._client.sdk_client,
            task_queue=self._queue,
            workflows=[RunWorkflow, PresenceWorkflow],
            activities=[
                self.accept_run,
                self.carry_out_order,
                announcer.accept,
                announcer.answer_challenge,
            ],
            workflow_runner=UnsandboxedWorkflowRunner(),
        )
        polling = asyncio.create_task(sdk_worker.run())
        polling.add_done_callback(lambda _: stop.set())
        try:
            async with self._task_group:
                announcing = self._task_group.create_task(announcer.run())
                offering = self._task_group.create_task(
                    keep_offering(self._local, announcer.announce_offer)
                )
                await stop.wait()
                offering.cancel()
                announcer.announce_draining()
                await self._drain()
                announcing.cancel()
        finally:
            # Both steps need Temporal, and neither is worth waiting out an outage.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_SIGN_OFF_SECONDS):
                    await announcer.withdraw()
                    await sdk_worker.shutdown()
            if not polling.done():
                polling.cancel()
        if polling.done():
            polling.result()  # raises if polling failed

    @activity.defn(name=wire.RUN)
    async def accept_run(self, packed: bytes) -> None:
        """Hands the run to a task of ours, and leaves the activity open for that task to complete.

        The SDK executes only so many activities at once, and runs must never crowd out an order.
        """
        task_token = activity.info().task_token
        task = self._task_group.create_task(self._host_or_report_fault(task_token, packed))
        self._run_tasks.add(task)
        task.add_done_callback(self._run_tasks.discard)
        activity.raise_complete_async()

    @activity.defn(name=wire.ORDER)
    async def carry_out_order(self, packed: bytes) -> None:
        order = await self._client.unpack(wire.RunOrder, packed)
        run = self._runs.get(order.run_id)
        if run is None:
            return
        if order.stop:
            await run.stop()
        elif order.decision:
            run.answer(order.request_id, order.decision)

    async def _host_or_report_fault(self, task_token: bytes, packed: bytes) -> None:
        """Whatever left this task would end the worker, and all its other runs."""
        try:
            await self._host_run(task_token, packed)
        except Exception as error:
            log.exception("could not host a run")
            report = wire.RunReport(lost=describe_fault(self._name, error))
            try:
                await deliver_report(self._client, task_token, report)
            except Exception:
                log.exception("could not report a lost run; the hub will notice its silence")

    async def _host_run(self, task_token: bytes, packed: bytes) -> None:
        try:
            spec = await self._receive_spec(task_token, packed)
        except Gone:
            return
        except wire.WireError as error:
            report = wire.RunReport(outcome=error.as_outcome())
            await deliver_report(self._client, task_token, report)
            return
        run = HostedRun(self._client, self._local, self._slots, self._name, task_token, spec)
        if self._is_draining or not run.try_take_slot():
            await deliver_report(self._client, task_token, wire.RunReport(refused=True))
            return

        # If we were cut off, the hub may be retrying a turn whose first run we have yet to end.
        earlier = [other for other in self._runs.values() if _must_not_overlap(other.spec, spec)]
        self._runs[spec.run_id] = run
        try:
            await run.run(after=earlier)
        finally:
            if self._runs.get(spec.run_id) is run:  # the hub may have sent the same run again
                del self._runs[spec.run_id]
        if run.was_given_up:  # what took its workflow may have taken ours
            self._announcer.announce_now()

    async def _receive_spec(self, task_token: bytes, packed: bytes) -> RunSpec:
        """Fetching large attachments takes a while.

        Meanwhile empty heartbeats tell the hub that we are alive, but not that the run has begun.
        """
        fetching = asyncio.create_task(until_answered(lambda: self._client.unpack(RunSpec, packed)))
        try:
            while True:
                await asyncio.wait([fetching], timeout=wire.RUN_HEARTBEAT_SECONDS)
                if fetching.done():
                    return fetching.result()
                with contextlib.suppress(Unreachable):
                    await self._client.heartbeat(task_token, b"")
        finally:
            await cancel_and_wait(fetching)

    async def _drain(self) -> None:
        """Give runs the grace period to finish, then interrupt them, and at last cancel them."""
        self._is_draining = True
        log.info("worker draining", running=len(self._runs))
        await self._wait_for_runs(self._grace_seconds)
        reason = f"Worker {self._name} was shut down during this turn."
        await asyncio.gather(*(run.interrupt(reason) for run in self._runs.values()))
        await self._wait_for_runs(_INTERRUPTION_SECONDS)
        for task in self._run_tasks:
            task.cancel()

    async def _wait_for_runs(self, seconds: float) -> None:
        if self._run_tasks:
            await asyncio.wait(self._run_tasks, timeout=seconds)


def _must_not_overlap(one: RunSpec, other: RunSpec) -> bool:
    """The runs of a conversation go one after another, except for those that only look."""
    if one.job in ONLY_LOOK or other.job in ONLY_LOOK:
        return False
    return one.conversation == other.conversation
