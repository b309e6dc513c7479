"""The hub's view of its workers, and which of them gets a run."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections import Counter

import structlog

from gateway.model.runner import NEED_AGENT, RunSpec
from gateway.runners.temporal import wire
from gateway.runners.temporal.client import TemporalClient, Unreachable

log = structlog.get_logger()

TEMPORAL_DOWN = "Waiting: Temporal, which connects me to the workers, is not answering."


class Roster:
    def __init__(self, link: TemporalClient) -> None:
        self.workers: dict[str, wire.Presence] = {}  # as last seen
        self.problem: Unreachable | None = None
        self._link = link
        self._known: set[str] = set()
        self._holders: dict[str, str] = {}  # run id -> the worker whose slot it takes
        self._shunned: dict[str, float] = {}  # task queue -> until when
        self._changed = asyncio.Event()

    async def refresh(self) -> None:
        try:
            await self._read()
        except Unreachable as error:
            if not self.problem:
                log.warning("lost Temporal", error=str(error), cause=str(error.__cause__))
            self.problem = error
        else:
            self.problem = None
        now = time.monotonic()
        self._shunned = {queue: until for queue, until in self._shunned.items() if until > now}
        self._wake()

    async def keep_fresh(self) -> None:
        pause = 0.05  # a hub and its workers often start together
        while True:
            await asyncio.sleep(pause := min(pause * 1.3, wire.BEAT_SECONDS))
            await self.refresh()

    async def changed(self) -> None:
        """Waiters wake in the order in which they came."""
        await self._changed.wait()

    def choose(self, spec: RunSpec) -> wire.Presence | str:
        """The least busy worker that can take the run now, or else why it must wait."""
        if self.problem:
            return TEMPORAL_DOWN
        pinned = spec.host
        live = [w for w in self.workers.values() if not w.draining and pinned in ("", w.name)]
        if not live:
            if pinned:
                return f"Waiting for worker {pinned}, which holds this conversation and is away."
            return "Waiting for a worker: none is running. Start one with `threadhand worker`."
        able = [w for w in live if spec.backend in w.backends or spec.job not in NEED_AGENT]
        if not able:
            who = (
                f"worker {pinned}, which holds this conversation, lacks"
                if pinned
                else "no worker has"
            )
            return f"Waiting: {who} the `{spec.backend}` backend."
        busy = Counter(self._holders.values())
        if spec.job not in wire.SLOTLESS:
            able = [w for w in able if busy[w.name] < w.slots]
        able = [w for w in able if w.queue not in self._shunned]
        if not able:
            return f"Waiting for a free slot on {f'worker {pinned}' if pinned else 'a worker'}."
        return min(able, key=lambda w: busy[w.name] / w.slots)

    def hold(self, run_id: str, worker: str) -> None:
        self._holders[run_id] = worker

    def release(self, run_id: str) -> None:
        if self._holders.pop(run_id, None):
            self._wake()

    def shun(self, queue: str) -> None:
        """A worker did not take a run: it serves another process too, or it is going."""
        self._shunned[queue] = time.monotonic() + wire.BEAT_SECONDS

    def misses(self, queue: str) -> bool:
        return not self.problem and all(w.queue != queue for w in self.workers.values())

    def replaced(self, queue: str) -> bool:
        """Whether the process behind this queue has a successor, and so is dead."""
        current = self.workers.get(self._link.worker_of(queue))
        return current is not None and current.queue != queue

    async def _read(self) -> None:
        ids = self._known | await self._link.presences()
        found = await asyncio.gather(*map(self._link.describe, sorted(ids)))
        running = [one for one in found if one and one.running]
        workers = {}
        for one in running:
            with contextlib.suppress(wire.WireError):
                if one.beat:
                    presence = await self._link.unpack(wire.Presence, one.beat)
                    workers[presence.name] = presence
        if workers.keys() != self.workers.keys():
            log.info("workers changed", workers=sorted(workers))
        self._known = {one.id for one in running}
        self.workers = workers

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()
