"""The agent processes that are kept running, bounded in number and in idle time.

One whose agent has left a command running is kept beyond both, within the bounds of `TaskList`.
One that was started ahead does not count towards the number. The caller limits those.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from backends.access import ReadOnlyTools
from backends.background import BackgroundTask
from backends.cli.confined.confinement import Confinement
from backends.cli.live.call_processes import ProcessClues
from backends.cli.live.process import AgentProcess
from backends.cli.live.protocol import Session
from backends.cli.live.task_list import SESSION_CLOSED, SETTINGS_CHANGED, TaskList
from backends.cli.live.unused_session import UnusedSession
from backends.cli.program import Program
from backends.cli.spec import Launch, LaunchContext, Live
from backends.process.capture import Capture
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
    granted: ReadOnlyTools | None  # some agents are given their tools only when a session opens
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
        self, context: LaunchContext, clues: ProcessClues, log: Capture
    ) -> tuple[AgentProcess, Session | None]:
        """A process for the call, and its session if that is open there.

        The process is not evicted until `give_back`.
        """
        launch = self._live.launch(context)
        key = self._key(launch, context)
        session_id = context.request.session_id or await self._claim_unused_session(context)
        process = await self._holder_of(session_id, key, context) if session_id else None
        if process is None:
            session_id = context.request.session_id
            await context.request.until_checkpointed()  # an agent runs other programs as it starts
            process = self._shared_process(key) or self._start(key, launch, context)
        # Nothing may be awaited in between, or the janitor could take it for idle and end it.
        process.begin_call(clues, session_id, log)
        process.is_started_ahead = False
        return process, process.sessions.get(session_id or "")

    async def open_ahead(self, context: LaunchContext, folders: Iterable[Path]) -> str:
        """Returns the id of an unused session that fits the context, which it opens if need be.

        `folders` are as in `UnusedSession`.
        """
        directory = context.request.directory
        if unused := self.unused_session(directory):
            if unused.fits(context):
                await self._look_at_started_agent(context)
                return unused.id
            await self.release(unused.id)

        launch = self._live.launch(context)
        key = self._key(launch, context)
        process = self._shared_process(key)
        if process is None:
            process = self._start(key, launch, context)
            process.is_started_ahead = True
        clues = ProcessClues(directory)
        process.begin_call(clues, None, Capture())
        session_id = None
        try:
            session_id = (await process.open_session(context)).id
            process.unused[directory] = UnusedSession(session_id, context, folders)
            return session_id
        finally:
            await self.give_back(process, clues, session_id)

    def unused_session(self, directory: Path) -> UnusedSession | None:
        for process in self._processes:
            if directory in process.unused and process.is_usable:
                return process.unused[directory]
        return None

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

    async def _look_at_started_agent(self, context: LaunchContext) -> None:
        """Search for the agent's other programs now, so that its first call need not wait."""
        for process in list(self._processes):
            if context.request.directory in process.unused:
                await process.may_write_unasked(context)

    async def _claim_unused_session(self, context: LaunchContext) -> str | None:
        """The first call in a directory either takes the session that waits there, or ends it."""
        unused = self.unused_session(context.request.directory)
        if unused is None:
            return None
        for process in self._processes:
            process.unused.pop(context.request.directory, None)
        if unused.fits(context):
            return unused.id
        await self.release(unused.id)
        return None

    async def _holder_of(
        self, session_id: str, key: _ProcessKey, context: LaunchContext
    ) -> AgentProcess | None:
        """The process that has the session open as this call needs it."""
        for process in self._usable_with(key):
            if session_id in process.sessions and process.doors[session_id] == context.door:
                return process
        # It may be open in a process that no longer fits. If two processes had it open, each
        # would miss what was said to the other.
        await self.release(session_id, SETTINGS_CHANGED)
        return None

    def _shared_process(self, key: _ProcessKey) -> AgentProcess | None:
        """A running one that can hold one more session."""
        usable = self._usable_with(key)
        if self._live.shared and usable:
            return usable[0]
        return None

    def _start(self, key: _ProcessKey, launch: Launch, context: LaunchContext) -> AgentProcess:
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
            granted=context.read_only_tools,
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
        excess = sum(map(_counts_towards_limit, self._processes)) - self._config.max_warm
        # Those that are of no use go first, and then those that have been idle longest.
        for process in sorted(self._processes, key=lambda each: (each.is_usable, each.last_used)):
            is_worn_out = not process.is_usable or process.sessions_opened >= MAX_OPENED
            counts = _counts_towards_limit(process)
            should_go = is_worn_out or (counts and excess > 0) or process.last_used <= cutoff
            try:
                if should_go and not process.calls and not process.is_kept_for_tasks:
                    if counts:
                        excess -= 1
                    await process.end()
                    self._processes.remove(process)
                else:
                    await _close_idle_sessions(process, cutoff)
            except Exception:
                log.exception("could not end an idle agent; trying again")
                await asyncio.sleep(_PAUSE_AFTER_FAULT_SECONDS)
                self._look_again.set()


def _counts_towards_limit(process: AgentProcess) -> bool:
    return not (process.is_kept_for_tasks or process.is_started_ahead)


async def _close_idle_sessions(process: AgentProcess, cutoff: float) -> None:
    """Close those that have been idle since `cutoff` or are too many, longest idle first."""
    while idle_since := process.idle_without_tasks():
        session_id, since = next(iter(idle_since.items()))
        if since > cutoff and len(idle_since) <= MAX_IDLE_SESSIONS:
            return
        await process.close_session(session_id)
