"""The hub's view of its workers, and which of them gets a run."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from dataclasses import dataclass

import structlog

from gateway.model.runner import NEED_AGENT, RunSpec
from gateway.runners.temporal import wire
from gateway.runners.temporal.client import Execution, TemporalClient
from gateway.runners.temporal.errors import Unreachable
from gateway.runners.temporal.waiting import wake_waiters

log = structlog.get_logger()

TEMPORAL_DOWN = "Waiting: Temporal, which connects me to the workers, is not answering."

_REFRESH_SECONDS = 1.0  # a refresh only reads, and Temporal Cloud bills no reading
# A hub and its workers often start together, so the first refreshes come quickly.
_FIRST_REFRESH_SECONDS = 0.05
_REFRESH_SLOWDOWN = 1.3
_AVOID_SECONDS = 1.0


@dataclass(frozen=True)
class MustWait:
    """No worker can take a run just now."""

    reason: str  # for the person who asked


class Roster:
    """Knows which workers are alive, and how many of their slots this hub's runs take."""

    def __init__(self, client: TemporalClient) -> None:
        self.workers: dict[str, wire.Presence] = {}  # by name, as last seen
        self.problem: Unreachable | None = None  # why the last refresh failed, if it did
        self._client = client
        self._known_workflow_ids: set[str] = set()
        self._unreadable_queues: set[str] = set()  # of the workers that we have warned of
        self._worker_by_run: dict[str, str] = {}  # for each run that takes a slot
        self._avoided_until: dict[str, float] = {}  # by task queue
        self._changed = asyncio.Event()

    async def refresh(self) -> None:
        """Never raises, since a roster that is no longer refreshed would mislead every run."""
        try:
            await self._read_workers()
        except Unreachable as error:
            if not self.problem:
                log.warning("lost Temporal", error=str(error), cause=str(error.__cause__))
            self.problem = error
        except Exception as error:
            problem = Unreachable(
                f"The list of workers cannot be read ({type(error).__name__}). See the hub's log."
            )
            if str(problem) != str(self.problem):
                log.exception("could not read the list of workers")
            self.problem = problem
        else:
            self.problem = None
        now = time.monotonic()
        self._avoided_until = {
            queue: until for queue, until in self._avoided_until.items() if until > now
        }
        wake_waiters(self._changed)

    async def keep_fresh(self) -> None:
        pause = _FIRST_REFRESH_SECONDS
        while True:
            pause = min(pause * _REFRESH_SLOWDOWN, _REFRESH_SECONDS)
            await asyncio.sleep(pause)
            await self.refresh()

    async def wait_for_change(self) -> None:
        """Waiters wake in the order in which they came, so the oldest run chooses first."""
        await self._changed.wait()

    def choose(self, spec: RunSpec) -> wire.Presence | MustWait:
        """The least busy worker that can take the run now, or else why the run must wait."""
        if self.problem:
            return MustWait(TEMPORAL_DOWN)

        candidates = [worker for worker in self.workers.values() if not worker.draining]
        if spec.host:
            candidates = [worker for worker in candidates if worker.name == spec.host]
        if not candidates:
            return _wait_for_worker(spec)

        if spec.job in NEED_AGENT:
            candidates = [worker for worker in candidates if spec.backend in worker.backends]
        if not candidates:
            return _wait_for_backend(spec)

        slots_taken = Counter(self._worker_by_run.values())
        if spec.job not in wire.JOBS_WITHOUT_SLOT:
            candidates = [
                worker for worker in candidates if slots_taken[worker.name] < worker.slots
            ]
        candidates = [worker for worker in candidates if worker.queue not in self._avoided_until]
        if not candidates:
            return _wait_for_slot(spec)

        return min(candidates, key=lambda worker: slots_taken[worker.name] / worker.slots)

    def take_slot(self, run_id: str, worker: str) -> None:
        self._worker_by_run[run_id] = worker

    def free_slot(self, run_id: str) -> None:
        if self._worker_by_run.pop(run_id, None):
            wake_waiters(self._changed)

    def avoid_briefly(self, queue: str) -> None:
        """For a worker that did not take a run: another hub has filled it, or it is leaving."""
        self._avoided_until[queue] = time.monotonic() + _AVOID_SECONDS

    def has_no_worker_on(self, queue: str) -> bool:
        """False during an outage, when we cannot tell."""
        if self.problem:
            return False
        return all(worker.queue != queue for worker in self.workers.values())

    def has_replaced_worker_on(self, queue: str) -> bool:
        """Whether the queue's worker has started again with a new queue, so the old one is dead."""
        current = self.workers.get(self._client.worker_of(queue))
        return current is not None and current.queue != queue

    async def _read_workers(self) -> None:
        # Temporal's list lags, so the workers that we know already are asked for in any case.
        workflow_ids = self._known_workflow_ids | await self._client.presence_workflow_ids()
        executions = await asyncio.gather(
            *(self._client.describe(workflow_id) for workflow_id in sorted(workflow_ids))
        )
        running = [execution for execution in executions if execution and execution.is_running]
        workers = {}
        for execution in running:
            if presence := await self._read_presence(execution):
                workers[presence.name] = presence
        if workers.keys() != self.workers.keys():
            log.info("workers changed", workers=sorted(workers))
        self._known_workflow_ids = {execution.workflow_id for execution in running}
        self._unreadable_queues &= {execution.queue for execution in running}
        self.workers = workers

    async def _read_presence(self, execution: Execution) -> wire.Presence | None:
        if not execution.heartbeat:
            return None
        try:
            return await self._client.unpack(wire.Presence, execution.heartbeat)
        except wire.WireError as error:
            if execution.queue not in self._unreadable_queues:
                worker = self._client.worker_of(execution.queue)
                log.warning("worker left out", worker=worker, error=str(error))
            self._unreadable_queues.add(execution.queue)
            return None


def _wait_for_worker(spec: RunSpec) -> MustWait:
    if spec.host:
        return MustWait(
            f"Waiting for worker {spec.host}, which holds this conversation and is away."
        )
    return MustWait("Waiting for a worker: none is running. Start one with `threadhand worker`.")


def _wait_for_backend(spec: RunSpec) -> MustWait:
    if spec.host:
        return MustWait(
            f"Waiting: worker {spec.host}, which holds this conversation, "
            f"lacks the `{spec.backend}` backend."
        )
    return MustWait(f"Waiting: no worker has the `{spec.backend}` backend.")


def _wait_for_slot(spec: RunSpec) -> MustWait:
    if spec.host:
        return MustWait(f"Waiting for a free slot on worker {spec.host}.")
    return MustWait("Waiting for a free slot on a worker.")
