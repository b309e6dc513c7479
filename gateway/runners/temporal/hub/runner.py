"""The hub's `Runner` when TEMPORAL_ADDRESS is set."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator

from backends.types import BackendError, Decision
from gateway.model.runner import HostInfo, Outcome, Progress, RunSpec
from gateway.runners.temporal.client import Misconfigured, TemporalClient
from gateway.runners.temporal.hub.remote import RemoteRun
from gateway.runners.temporal.hub.roster import Roster
from gateway.settings import Settings

_REMEMBERED = 1000


class TemporalRunner:
    survives_restart = True

    def __init__(self, client: TemporalClient) -> None:
        self._link = client
        self._roster = Roster(self._link)
        self._runs: dict[str, RemoteRun] = {}
        self._withdrawn: dict[str, RemoteRun] = {}  # Temporal has no record of their stop
        self._refreshing: asyncio.Task[None] | None = None

    @classmethod
    async def create(cls, settings: Settings) -> TemporalRunner:
        client = TemporalClient(settings)
        await client.connect(lazy=True)
        return cls(client)

    @property
    def slots(self) -> int:
        return max(1, sum(w.slots for w in self._roster.workers.values() if not w.draining))

    @property
    def problem(self) -> str:
        """Why Temporal cannot be used just now, with the fix; empty when it can."""
        return str(self._roster.problem or "")

    async def open(self) -> None:
        await self._roster.refresh()
        if isinstance(self._roster.problem, Misconfigured):
            raise BackendError(self.problem)
        self._refreshing = asyncio.create_task(self._roster.keep_fresh())

    async def start(self, spec: RunSpec) -> None:
        await self._run(spec.run_id, spec).settled()

    def watch(self, run_id: str) -> AsyncIterator[Progress | Outcome]:
        return self._run(run_id).watch()

    async def answer(self, run_id: str, request_id: str, decision: Decision) -> None:
        self._run(run_id).answer(request_id, decision)

    async def cancel(self, run_id: str) -> None:
        self._run(run_id).cancel()

    async def hosts(self) -> list[HostInfo]:
        if self._roster.problem:
            return []
        return [
            HostInfo(w.name, 0 if w.draining else w.slots, w.backends)
            for w in self._roster.workers.values()
        ]

    async def close(self) -> None:
        """Runs that have reached a worker go on."""
        tasks: list[asyncio.Task[object]] = [run.task for run in self._runs.values()]
        if self._refreshing:
            tasks.append(self._refreshing)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _run(self, run_id: str, spec: RunSpec | None = None) -> RemoteRun:
        if known := self._runs.get(run_id) or self._withdrawn.get(run_id):
            return known
        run = self._runs[run_id] = RemoteRun(self._link, self._roster, run_id, spec)
        run.task.add_done_callback(lambda _: self._forget(run_id))
        return run

    def _forget(self, run_id: str) -> None:
        run = self._runs.pop(run_id)
        if run.withdrawn:
            self._withdrawn[run_id] = run
            if len(self._withdrawn) > _REMEMBERED:
                del self._withdrawn[next(iter(self._withdrawn))]
