"""`threadhand worker`: offers a local runner to hubs."""

from __future__ import annotations

import asyncio
import contextlib

import structlog
from temporalio import activity
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from backends.registry import create_backend
from backends.types import BackendError, ErrorKind
from gateway.model.runner import ONLY_LOOK, Outcome, Runner, RunSpec
from gateway.runners.temporal import wire
from gateway.runners.temporal.client import (
    Gone,
    Misconfigured,
    TemporalClient,
    Unreachable,
    until_answered,
)
from gateway.runners.temporal.worker.hosted import HostedRun, deliver
from gateway.runners.temporal.worker.presence import Announcer
from gateway.runners.temporal.worker.workflows import PresenceWorkflow, RunWorkflow
from gateway.settings import Settings

log = structlog.get_logger()

_FAREWELL_SECONDS = 6  # for interrupted runs to end, and to say so


async def run_worker(settings: Settings, local: Runner, stop: asyncio.Event) -> None:
    """Serve until `stop` is set, then drain. Raises `BackendError` if it cannot serve."""
    await local.open()
    try:
        named = [name for host in await local.hosts() for name in host.backends]
        backends = tuple([name for name in named if await _usable(settings, name)])
        link = TemporalClient(settings)
        if await _connect(link, stop):
            await _Host(settings, link, local, backends).serve(stop)
    except* BackendError as errors:
        raise errors.exceptions[0] from None
    finally:
        await local.close()


async def _usable(settings: Settings, name: str) -> bool:
    """A backend that is merely allowed may be missing here; then other workers get its turns."""
    if any(name in (p.backend, *p.fallbacks) for p in settings.policies().values()):
        return True  # the local runner has opened, and so has validated it
    try:
        adapter = create_backend(name, settings.backend_config(name))
        try:
            await adapter.validate()
        finally:
            await adapter.close()
    except BackendError as error:
        log.warning("backend not offered", backend=name, error=str(error))
        return False
    return True


async def _connect(link: TemporalClient, stop: asyncio.Event) -> bool:
    told = False
    while not stop.is_set():
        try:
            await link.connect(lazy=False)
            await link.presences()
            return True
        except Misconfigured as error:
            raise BackendError(str(error)) from error
        except Unreachable as error:
            if not told:
                log.warning("waiting for Temporal", error=str(error), cause=str(error.__cause__))
            told = True
        await asyncio.sleep(wire.BEAT_SECONDS / 2)
    return False


class _Host:
    def __init__(
        self, settings: Settings, link: TemporalClient, local: Runner, backends: tuple[str, ...]
    ) -> None:
        self._link = link
        self._local = local
        self._grace = settings.shutdown_grace_seconds
        self._name = settings.worker_name
        self._presence = wire.Presence(
            name=self._name,
            queue=link.new_queue(self._name),
            slots=settings.max_concurrent_turns,
            backends=backends,
        )
        self._tasks = asyncio.TaskGroup()
        self._busy: set[asyncio.Task[None]] = set()
        self._runs: dict[str, HostedRun] = {}
        self._draining = False

    async def serve(self, stop: asyncio.Event) -> None:
        announcer = Announcer(self._link, self._presence)
        worker = Worker(
            self._link.client,
            task_queue=self._presence.queue,
            workflows=[RunWorkflow, PresenceWorkflow],
            activities=[self.accept, self.control, announcer.accept],
            workflow_runner=UnsandboxedWorkflowRunner(),
        )
        polling = asyncio.create_task(worker.run())
        polling.add_done_callback(lambda _: stop.set())
        try:
            async with self._tasks:
                announcing = self._tasks.create_task(announcer.run())
                await stop.wait()
                announcer.drain()
                await self._drain()
                announcing.cancel()
        finally:
            # Both need Temporal, and neither is worth waiting for it.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(3):
                    await announcer.withdraw()
                    await worker.shutdown()
            if not polling.done():
                polling.cancel()
        if polling.done():
            polling.result()

    @activity.defn(name=wire.RUN)
    async def accept(self, packed: bytes) -> None:
        """Returns at once, so that no number of runs can keep a `control` waiting."""
        task = self._tasks.create_task(self._host(activity.info().task_token, packed))
        self._busy.add(task)
        task.add_done_callback(self._busy.discard)
        activity.raise_complete_async()

    @activity.defn(name=wire.CONTROL)
    async def control(self, packed: bytes) -> None:
        order = await self._link.unpack(wire.Control, packed)
        if run := self._runs.get(order.run_id):
            if order.stop:
                await run.stop()
            elif order.decision:
                await self._local.answer(order.run_id, order.request_id, order.decision)

    async def _host(self, token: bytes, packed: bytes) -> None:
        try:
            spec = await self._receive(token, packed)
        except Gone:
            return
        except wire.WireError as error:
            failure = Outcome(text=str(error), is_error=True, error_kind=ErrorKind.FAILED)
            await deliver(self._link, token, wire.Report(outcome=failure))
            return
        full = sum(run.takes_slot for run in self._runs.values()) >= self._presence.slots
        if self._draining or (full and spec.job not in wire.SLOTLESS):
            await deliver(self._link, token, wire.Report(refused=True))
            return
        # After a cut-off, the hub may retry a turn whose first run we have yet to end.
        earlier = [run for run in self._runs.values() if _exclusive(run.spec, spec)]
        run = self._runs[spec.run_id] = HostedRun(self._link, self._local, self._name, token, spec)
        try:
            await run.run(after=earlier)
        finally:
            if self._runs.get(spec.run_id) is run:
                del self._runs[spec.run_id]

    async def _receive(self, token: bytes, packed: bytes) -> RunSpec:
        """Fetching large attachments takes a while; an empty beat says that we are at it."""
        fetching = asyncio.create_task(until_answered(lambda: self._link.unpack(RunSpec, packed)))
        try:
            while not (await asyncio.wait([fetching], timeout=wire.BEAT_SECONDS))[0]:
                with contextlib.suppress(Unreachable):
                    await self._link.beat(token, b"")
            return fetching.result()
        finally:
            fetching.cancel()
            await asyncio.wait([fetching])

    async def _drain(self) -> None:
        self._draining = True
        log.info("worker draining", running=len(self._runs))
        if self._busy:
            await asyncio.wait(self._busy, timeout=self._grace)
        why = f"Worker {self._name} was shut down during this turn."
        await asyncio.gather(*(run.interrupt(why) for run in self._runs.values()))
        if self._busy:
            await asyncio.wait(self._busy, timeout=_FAREWELL_SECONDS)
        for task in self._busy:
            task.cancel()


def _exclusive(one: RunSpec, other: RunSpec) -> bool:
    return one.conversation == other.conversation and not ONLY_LOOK & {one.job, other.job}
