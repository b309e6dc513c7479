"""Does runs in this process. A Temporal worker uses the same class."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing
from pathlib import Path

import structlog

from backends.background import BackgroundTask
from backends.types import BackendAdapter, Decision
from gateway.host.host import Host
from gateway.host.progress import RunProgress
from gateway.model.runner import HostInfo, HostProblem, Outcome, Progress, RunLost, RunSpec
from gateway.settings import Settings

log = structlog.get_logger()

_FIRST_TIDY_SECONDS = 10  # clear of start-up and of the turns that it resumes
_TIDY_SECONDS = 3_600
_CHECK_SECONDS = 30  # between two looks at the channels and their backends


class LocalRunner:
    """The `Runner` that gives each run a task of its own, on a `Host` in this process."""

    survives_restart = False

    def __init__(
        self,
        settings: Settings,
        *,
        default_workspace: Path,
        backends: Mapping[str, BackendAdapter] | None = None,
        prunes: bool = True,
        is_daemon: bool = True,
    ) -> None:
        """In a terminal no spares are kept, and agents deal with their own background commands."""
        self._settings = settings
        self._default_workspace = default_workspace
        self._backends = backends or {}
        self._prunes = prunes
        self._is_daemon = is_daemon
        self._host: Host | None = None  # there is one from `open` until `close`
        self._runs: dict[str, RunProgress] = {}  # by run id, until the outcome has been read
        self._problems: tuple[HostProblem, ...] = ()
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def slots(self) -> int:
        return self._settings.max_concurrent_turns

    async def open(self) -> None:
        self._host = await Host.open(
            self._settings,
            self._default_workspace,
            self._backends,
            is_daemon=self._is_daemon,
        )
        self._tasks.add(asyncio.create_task(_keep_tidy(self._host, self._prunes)))
        self._tasks.add(asyncio.create_task(self._keep_checking(self._host)))

    async def start(self, spec: RunSpec) -> None:
        if not self._host:
            raise RunLost("The host is not running.")
        if spec.run_id in self._runs:
            return
        progress = RunProgress(spec.host, self._host.masker, lends_slot=spec.lends_slot)
        self._runs[spec.run_id] = progress
        task = asyncio.create_task(_run(self._host, spec, progress))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def watch(self, run_id: str) -> AsyncIterator[Progress | Outcome]:
        progress = self._runs.get(run_id)
        if not progress:
            raise RunLost
        async with aclosing(progress.watch()) as updates:
            async for update in updates:
                if isinstance(update, Outcome):
                    self._runs.pop(run_id, None)
                yield update

    async def answer(self, run_id: str, request_id: str, decision: Decision) -> None:
        if progress := self._runs.get(run_id):
            progress.answer(request_id, decision)

    async def cancel(self, run_id: str) -> None:
        if progress := self._runs.get(run_id):
            progress.stop.fire()

    async def hosts(self) -> list[HostInfo]:
        backends = self._settings.backends_of_all_channels()
        name = self._settings.worker_name
        return [HostInfo(name, self.slots, backends, self._problems, self.background_tasks())]

    def background_tasks(self) -> tuple[BackgroundTask, ...]:
        return self._host.tasks.report() if self._host else ()

    async def can_run(self, backend: str) -> bool:
        return self._host is not None and await self._host.can_run(backend)

    async def close(self) -> None:
        host = self._host
        self._host = None  # so that no run starts while we wait below
        for progress in self._runs.values():
            progress.abandon()
        self._runs.clear()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._tasks.clear()
        if host:
            await host.close()

    async def _keep_checking(self, host: Host) -> None:
        while True:
            try:
                self._problems = await host.find_problems()
            except Exception:
                log.exception("could not check the channels")
            await asyncio.sleep(_CHECK_SECONDS)


async def _run(host: Host, spec: RunSpec, progress: RunProgress) -> None:
    structlog.contextvars.bind_contextvars(conversation=spec.conversation, turn=spec.turn_id)
    try:
        progress.finish(await host.run(spec, progress))
    finally:
        progress.abandon()  # so that no watcher waits for ever; an outcome, once there, stands


async def _keep_tidy(host: Host, prunes: bool) -> None:
    await asyncio.sleep(_FIRST_TIDY_SECONDS)
    while True:
        try:
            await host.tidy(prunes=prunes)
        except Exception:
            log.exception("could not prune old files")
        await asyncio.sleep(_TIDY_SECONDS)
