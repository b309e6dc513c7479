"""The hub's `Runner` when TEMPORAL_ADDRESS is set."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator

from cachetools import FIFOCache

from backends.process.tasks import cancel_and_wait
from backends.types import BackendError, Decision
from gateway.model.runner import HostInfo, Outcome, Progress, RunSpec
from gateway.runners.temporal.client import TemporalClient
from gateway.runners.temporal.errors import Misconfigured
from gateway.runners.temporal.hub.remote import RemoteRun
from gateway.runners.temporal.hub.roster import Roster
from gateway.settings import Settings

_WITHDRAWN_RUNS_REMEMBERED = 1000


class TemporalRunner:
    survives_restart = True

    def __init__(self, client: TemporalClient) -> None:
        self._client = client
        self._roster = Roster(client)
        self._active_runs: dict[str, RemoteRun] = {}
        # Temporal has no record that these were stopped, so only we can keep them from starting.
        self._withdrawn_runs: FIFOCache[str, RemoteRun] = FIFOCache(_WITHDRAWN_RUNS_REMEMBERED)
        self._refreshing: asyncio.Task[None] | None = None  # from `open` until `close`

    @classmethod
    async def create(cls, settings: Settings) -> TemporalRunner:
        """Makes no request yet: a hub starts even while Temporal is down."""
        return cls(await TemporalClient.connect(settings, lazy=True))

    @property
    def slots(self) -> int:
        return max(1, sum(host.slots for host in self._last_seen_hosts()))

    @property
    def problem(self) -> str:
        """Why Temporal cannot be used just now, with the fix. Empty when it can."""
        return str(self._roster.problem or "")

    async def open(self) -> None:
        await self._roster.refresh()
        if isinstance(self._roster.problem, Misconfigured):
            raise BackendError(self.problem)
        self._refreshing = asyncio.create_task(self._roster.keep_fresh())

    async def start(self, spec: RunSpec) -> None:
        await self._remote_run(spec.run_id, spec).wait_for_first_news()

    def watch(self, run_id: str) -> AsyncIterator[Progress | Outcome]:
        return self._remote_run(run_id).watch()

    async def answer(self, run_id: str, request_id: str, decision: Decision) -> None:
        self._remote_run(run_id).answer(request_id, decision)

    async def cancel(self, run_id: str) -> None:
        self._remote_run(run_id).cancel()

    async def hosts(self) -> list[HostInfo]:
        if self._roster.problem:
            return []
        return self._last_seen_hosts()

    async def close(self) -> None:
        """Runs that have reached a worker go on."""
        await cancel_and_wait(*(run.task for run in self._active_runs.values()))
        if self._refreshing:
            await cancel_and_wait(self._refreshing)

    def _last_seen_hosts(self) -> list[HostInfo]:
        """A draining worker takes nothing new, so it is listed with no slots."""
        return [
            HostInfo(
                name=worker.name,
                slots=0 if worker.draining else worker.slots,
                backends=worker.backends,
                problems=worker.problems,
                tasks=worker.tasks,
            )
            for worker in self._roster.workers.values()
        ]

    def _remote_run(self, run_id: str, spec: RunSpec | None = None) -> RemoteRun:
        """The run of this id. One that we do not know yet is looked for in Temporal."""
        if run_id in self._active_runs:
            return self._active_runs[run_id]
        if run_id in self._withdrawn_runs:
            return self._withdrawn_runs[run_id]
        run = RemoteRun(self._client, self._roster, run_id, spec)
        self._active_runs[run_id] = run
        run.task.add_done_callback(lambda _: self._retire(run_id))
        return run

    def _retire(self, run_id: str) -> None:
        run = self._active_runs.pop(run_id)
        if run.was_withdrawn:
            self._withdrawn_runs[run_id] = run
