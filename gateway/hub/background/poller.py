"""Asks the hosts about background tasks, for as long as any is stored."""

from __future__ import annotations

from collections.abc import Sequence

import structlog

from backends.background import MAX_TASK_HOURS, BackgroundTask, TaskState
from gateway.clock import MINUTE, SECOND
from gateway.hub.background.telling import Teller
from gateway.hub.context import HubContext
from gateway.hub.runs.watching import run_briefly
from gateway.hub.turns.submit import TurnQueue
from gateway.model.runner import HostInfo, Job, RunSpec
from gateway.store import background
from gateway.store.background import StoredTask
from gateway.store.sql import new_id

log = structlog.get_logger()

_POLL_SECONDS = 1
_DROP_SECONDS = 10
_DROP_PAUSE = 30 * SECOND  # after a host has failed to drop a task
# A worker's list is a second or two behind its outcomes. If it is cut off, its old list stands
# until it drops out of sight, and this must be longer than that takes.
_MISSING_LIMIT = 20 * SECOND
_ABSENCE_LIMIT = (MAX_TASK_HOURS + 1) * 60 * MINUTE  # since the task was left; it is over by then


async def keep_following_tasks(context: HubContext, queue: TurnQueue) -> None:
    poller = _Poller(context, Teller(context, queue))
    while True:
        context.task_stored.clear()
        if stored := await context.db.read(background.every):
            await poller.look_at(stored)
            await context.clock.sleep(_POLL_SECONDS)
        else:
            await context.task_stored.wait()


class _Poller:
    def __init__(self, context: HubContext, teller: Teller) -> None:
        self._context = context
        self._teller = teller
        self._missing_since: dict[str, int] = {}  # by key, for those that their host does not list
        self._no_drop_before: dict[str, int] = {}  # by host

    async def look_at(self, stored: Sequence[StoredTask]) -> None:
        hosts = await self._context.runner.hosts()
        listed = {task.key: task for host in hosts for task in host.tasks}
        now = self._context.clock.now()
        self._missing_since = {
            task.key: self._missing_since.get(task.key, now)
            for task in stored
            if task.key not in listed and self._is_host_there(task, hosts)
        }
        for task in stored:
            if task.key in listed:
                await self._on_listed(task, listed[task.key])
            elif self._is_lost(task, now):
                await self._teller.tell_of_loss(task)

    async def _on_listed(self, task: StoredTask, news: BackgroundTask) -> None:
        if task.is_settled:
            await self._drop(task)
        elif news.state is TaskState.HEARD:
            await self._context.db.write(background.settle, task)
        else:
            await self._teller.consider(task, news)

    def _is_host_there(self, task: StoredTask, hosts: Sequence[HostInfo]) -> bool:
        is_local = not self._context.runner.survives_restart
        return is_local or any(host.name == task.host for host in hosts)

    def _is_lost(self, task: StoredTask, now: int) -> bool:
        """A worker that is out of sight may still have it, as may all while Temporal is away."""
        if task.key not in self._missing_since:
            return now - task.left_at > _ABSENCE_LIMIT
        if not self._context.runner.survives_restart:
            return True
        return now - self._missing_since[task.key] > _MISSING_LIMIT

    async def _drop(self, task: StoredTask) -> None:
        context = self._context
        if context.clock.now() < self._no_drop_before.get(task.host, 0):
            return
        if await self._ask_to_drop(task):
            await context.db.write(background.delete, task)
        else:
            self._no_drop_before[task.host] = context.clock.now() + _DROP_PAUSE

    async def _ask_to_drop(self, task: StoredTask) -> bool:
        spec = RunSpec(
            run_id=new_id(),
            turn_id="background",
            conversation="background",
            job=Job.DROP_TASKS,
            host=task.host,
            backend="",
            tasks=(task.key,),
        )
        try:
            async with self._context.clock.timeout(_DROP_SECONDS):
                outcome = await run_briefly(self._context.runner, spec)
        except Exception as error:
            log.warning("a host did not drop a background task", host=task.host, error=repr(error))
            return False
        return not outcome.is_error
