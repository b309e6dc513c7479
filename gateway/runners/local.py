"""Runs turns in this process. A Temporal worker runs the same class."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing
from pathlib import Path

import structlog

from backends.types import BackendAdapter, Decision
from gateway.host.host import Host
from gateway.host.progress import RunProgress
from gateway.model.runner import HostInfo, Outcome, Progress, RunLost, RunSpec
from gateway.settings import Settings

log = structlog.get_logger()

_FIRST_TIDY_SECONDS = 10  # clear of start-up and of the turns that it resumes
_TIDY_SECONDS = 3_600


class LocalRunner:
    survives_restart = False

    def __init__(
        self,
        settings: Settings,
        *,
        default_workspace: Path,
        backends: Mapping[str, BackendAdapter] | None = None,
    ) -> None:
        self._settings, self._default_workspace = settings, default_workspace
        self._backends = backends or {}
        self._host: Host | None = None
        self._boards: dict[str, RunProgress] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def slots(self) -> int:
        return self._settings.max_concurrent_turns

    async def open(self) -> None:
        self._host = await Host.open(self._settings, self._default_workspace, self._backends)
        self._tasks.add(asyncio.create_task(_tidy(self._host)))

    async def start(self, spec: RunSpec) -> None:
        if not self._host:
            raise RunLost("The host is not running.")
        if spec.run_id not in self._boards:
            board = self._boards[spec.run_id] = RunProgress(spec.host, self._host.masker)
            task = asyncio.create_task(_run(self._host, spec, board))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def watch(self, run_id: str) -> AsyncIterator[Progress | Outcome]:
        if not (board := self._boards.get(run_id)):
            raise RunLost
        async with aclosing(board.watch()) as updates:
            async for update in updates:
                if isinstance(update, Outcome):
                    self._boards.pop(run_id, None)
                yield update

    async def answer(self, run_id: str, request_id: str, decision: Decision) -> None:
        if board := self._boards.get(run_id):
            board.answer(request_id, decision)

    async def cancel(self, run_id: str) -> None:
        if board := self._boards.get(run_id):
            board.stop.fire()

    async def hosts(self) -> list[HostInfo]:
        policies = self._settings.policies().values()
        names = dict.fromkeys(name for policy in policies for name in policy.allowed_backends)
        return [HostInfo(self._settings.worker_name, self.slots, tuple(names))]

    async def close(self) -> None:
        host, self._host = self._host, None
        for board in self._boards.values():
            board.abandon()
        self._boards.clear()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._tasks.clear()
        if host:
            await host.close()


async def _run(host: Host, spec: RunSpec, board: RunProgress) -> None:
    structlog.contextvars.bind_contextvars(conversation=spec.conversation, turn=spec.turn_id)
    try:
        board.finish(await host.run(spec, board))
    finally:
        board.abandon()  # no watcher may wait for ever; an outcome, once there, stands


async def _tidy(host: Host) -> None:
    await asyncio.sleep(_FIRST_TIDY_SECONDS)
    while True:
        try:
            await host.tidy()
        except Exception:
            log.exception("could not prune old files")
        await asyncio.sleep(_TIDY_SECONDS)
