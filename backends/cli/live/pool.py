"""The agent processes that are kept running, bounded in number and in idle time.

One whose agent has left a command running is kept beyond both, within the bounds of `TaskList`.
"""

from __future__ import annotations

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from backends.access import ReadOnlyTools
from backends.background import BackgroundTask
from backends.cli.adapter import CallSoFar
from backends.cli.confined.confinement import Confinement
from backends.cli.live.call_processes import ProcessClues
from backends.cli.live.process import AgentProcess
from backends.cli.live.task_list import SESSION_CLOSED, SETTINGS_CHANGED, TaskList
from backends.cli.program import Program
from backends.cli.spec import Launch, LaunchContext, Live
from backends.process.tasks import cancel_and_wait, uninterrupted
from backends.sandbox import Sandbox
from backends.types import Access, BackendAdapterConfig

log = logging.getLogger(__name__)

MAX_IDLE_SESSIONS = 32  # kept open in one shared process
MAX_OPENED = 500  # not every agent frees a closed session, so a process is replaced after these
_PAUSE_AFTER_FAULT_SECONDS = 1


@dataclass(frozen=True)
class _ProcessKey:
    """A call may use a running process only if their keys are equal."""

    args: list[str]
    env: dict[str, str]
    access: Access
    grant: ReadOnlyTools | None  # some agents are given their tools only when a session opens
    directory: Path | None  # None: the process can work in any
    sandbox: Sandbox | None
    confinement: Confinement | None


class ProcessPool:
    def __init__(self, program: Program, live: Live, config: BackendAdapterConfig) -> None:
        self.tasks = TaskList(self._on_task_finished)
        self._program = program
        self._live = live
        self._config = config
        self._processes: list[AgentProcess] = []
        self._look_again = asyncio.Event()  # wakes the janitor
        self._janitor: asyncio.Task[None] | None = None  # runs while there are processes

    async def take(
        self, context: LaunchContext, clues: ProcessClues, so_far: CallSoFar
    ) -> AgentProcess:
        """A process for the call, which is not evicted until `give_back`."""
        process = await self._choose(context)
        # Nothing may be awaited in between, or the janitor could take it for idle and end it.
        process.begin_call(clues, so_far.session_id, so_far.log)
        return process

    async def give_back(
        self, process: AgentProcess, clues: ProcessClues, session_id: str | None
    ) -> None:
        process.end_call(clues, session_id)
        self._look_again.set()
        if not process.calls and not process.sessions:
            await process.end()

    async def release(self, session_id: str, reason: str = SESSION_CLOSED) -> None:
        """Close the session wherever it is open, and end a process that has no other use."""
        self.tasks.note_cut_short(self.tasks.running_in({session_id}), reason)
        for process in list(self._processes):
            if not process.holds(session_id):
                continue
            serves_others = process.is_usable and len(process.sessions) > 1
            if process.calls or serves_others:
                await process.close_session(session_id)
            else:
                await process.end()

    async def close(self) -> None:
        if self._janitor:
            await cancel_and_wait(self._janitor)
        await uninterrupted(asyncio.gather(*(process.end() for process in self._processes)))
        self._processes.clear()

    async def _choose(self, context: LaunchContext) -> AgentProcess:
        """The process that has the session open, or else one that can be shared, or a new one."""
        launch = self._live.launch(context)
        key = self._key(launch, context)

        if session_id := context.request.session_id:
            for process in self._usable_with(key):
                if session_id in process.sessions and process.doors[session_id] == context.door:
                    return process
            # It may be open in a process that no longer fits. If two processes had it open,
            # each would miss what was said to the other.
            await self.release(session_id, SETTINGS_CHANGED)

        if self._live.shared:
            shareable = self._usable_with(key)
            if shareable:
                return shareable[0]

        process = AgentProcess(key, self._program, self._live, launch, context, self.tasks)
        self._processes.append(process)
        if self._janitor is None or self._janitor.done():
            self._janitor = asyncio.create_task(self._keep_tidy())
        return process

    def _key(self, launch: Launch, context: LaunchContext) -> _ProcessKey:
        request = context.request
        if self._live.shared:
            args = launch.args
            # A sandbox is built around one directory.
            is_confined = request.sandbox or self._config.confine
            directory = request.directory if is_confined else None
        else:
            # The arguments that start a session differ from those that resume it, yet the next
            # call must find the process. So the key has the arguments for one made-up id.
            resuming = replace(context, request=replace(request, session_id="any"))
            args = self._live.launch(resuming).args
            directory = request.directory
        return _ProcessKey(
            args=list(args),
            env=dict(launch.env),
            access=request.access,
            grant=context.grant,
            directory=directory,
            sandbox=request.sandbox,
            confinement=context.confinement,
        )

    def _usable_with(self, key: _ProcessKey) -> list[AgentProcess]:
        return [each for each in self._processes if each.key == key and each.is_usable]

    def _on_task_finished(self, task: BackgroundTask) -> None:
        """A call about it is likely to follow, and should find its agent warm."""
        for process in self._processes:
            if task.session_id in process.idle_since:
                process.begin_idle_time(task.session_id)
        self._look_again.set()

    async def _keep_tidy(self) -> None:
        """Evict in the background, so that no call waits for it."""
        while self._processes:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._seconds_until_next_expiry()):
                    await self._look_again.wait()
            self._look_again.clear()
            idle = {each for process in self._processes for each in process.idle_since}
            await self.tasks.enforce_bounds(idle)
            await self._evict()

    def _seconds_until_next_expiry(self) -> float | None:
        """None if nothing is idle and no task runs."""
        idle_since = []
        for process in self._processes:
            if not process.calls and not process.is_kept_for_tasks:
                idle_since.append(process.last_used)
            idle_since += process.idle_without_tasks().values()
        expiries = [since + self._config.idle_seconds for since in idle_since]
        if deadline := self.tasks.next_deadline:
            expiries.append(deadline)
        return min(expiries) - time.monotonic() if expiries else None

    async def _evict(self) -> None:
        """End what is worn out, idle for too long or over the limit. No call is disturbed."""
        cutoff = time.monotonic() - self._config.idle_seconds
        excess = sum(not each.is_kept_for_tasks for each in self._processes) - self._config.max_warm
        # Those that are of no use go first, and then those that have been idle longest.
        for process in sorted(self._processes, key=lambda each: (each.is_usable, each.last_used)):
            is_worn_out = not process.is_usable or process.sessions_opened >= MAX_OPENED
            should_go = is_worn_out or excess > 0 or process.last_used <= cutoff
            try:
                if should_go and not process.calls and not process.is_kept_for_tasks:
                    excess -= 1
                    await process.end()
                    self._processes.remove(process)
                else:
                    await _close_idle_sessions(process, cutoff)
            except Exception:
                log.exception("could not end an idle agent; trying again")
                await asyncio.sleep(_PAUSE_AFTER_FAULT_SECONDS)
                self._look_again.set()


async def _close_idle_sessions(process: AgentProcess, cutoff: float) -> None:
    """Close those that have been idle since `cutoff` or are too many, longest idle first."""
    while idle_since := process.idle_without_tasks():
        session_id, since = next(iter(idle_since.items()))
        if since > cutoff and len(idle_since) <= MAX_IDLE_SESSIONS:
            return
        await process.close_session(session_id)
