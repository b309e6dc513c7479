"""One running agent process, and the sessions that it holds."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Collection, Coroutine
from pathlib import Path
from typing import Any, TypeVar

from backends.cli.door import DoorPass
from backends.cli.live.call_processes import ProcessClues, end_strays
from backends.cli.live.protocol import Connection, Session, StartedProcess
from backends.cli.live.task_list import PROCESS_ENDED, TaskList
from backends.cli.live.unasked_writes import UnaskedWrites
from backends.cli.live.unused_session import UnusedSession
from backends.cli.program import Program
from backends.cli.spec import Launch, LaunchContext, Live
from backends.process.capture import Capture
from backends.process.spawn import Process, lines
from backends.process.tasks import best_effort, cancel_and_wait, uninterrupted

_T = TypeVar("_T")
_CLOSE_SECONDS = 1.5  # for an agent to close a session
_STDERR_LINES = 40  # kept to explain a crash
_STDERR_LINE_BYTES = 2000


class AgentProcess:
    """Starts its process in the background, so that calls can queue up for it at once."""

    def __init__(
        self,
        key: object,
        program: Program,
        live: Live,
        launch: Launch,
        context: LaunchContext,
        tasks: TaskList,
    ) -> None:
        self.key = key  # says to the pool which calls it can serve
        self.sessions: dict[str, Session] = {}
        self.doors: dict[str, DoorPass | None] = {}  # that each session was opened with
        self.sessions_opened = 0  # closed ones included
        self.idle_since: dict[str, float] = {}  # the sessions with no call, longest idle first
        self.calls: dict[ProcessClues, Capture] = {}  # those under way, with their raw logs
        self.last_used = time.monotonic()
        self.is_retired = False
        self.unused: dict[Path, UnusedSession] = {}  # among `sessions`, by their directories
        self.is_started_ahead = False  # and has not been prompted since
        self._unasked_writes = UnaskedWrites(live, context)
        self._tasks = tasks
        self._directory = context.request.directory
        self._session_variable = live.session_variable
        self._closing: dict[str, asyncio.Task[None]] = {}  # by session id
        self._stderr_tail: deque[bytes] = deque(maxlen=_STDERR_LINES)
        self._process: Process | None = None
        self._connection: Connection | None = None
        self._connected = asyncio.Event()
        self._told_to_end = asyncio.Event()
        self._lifetime = asyncio.create_task(self._run(program, live, launch, context))
        self._lifetime.add_done_callback(_mark_failure_as_seen)

    @property
    def has_started(self) -> bool:
        return self._process is not None

    @property
    def has_ended(self) -> bool:
        return self._lifetime.done()

    @property
    def returncode(self) -> int | None:
        return self._process.returncode if self._process else None

    @property
    def is_usable(self) -> bool:
        """Whether it can take another call."""
        if self.is_retired or self.has_ended or self.returncode is not None:
            return False
        return self._directory.is_dir()  # it may have started in a worktree that is now pruned

    @property
    def is_kept_for_tasks(self) -> bool:
        return bool(self._tasks.running_in(self.sessions)) and self.is_usable

    def last_words(self) -> str:
        """The end of what it wrote to stderr."""
        return b"".join(self._stderr_tail).decode(errors="replace").strip()

    def holds(self, session_id: str) -> bool:
        return session_id in self.sessions or session_id in self._closing

    def begin_call(self, clues: ProcessClues, session_id: str | None, log: Capture) -> None:
        for other in self.calls:
            clues.note_overlap(other)
        self.calls[clues] = log
        if session_id is not None:
            self.idle_since.pop(session_id, None)

    def end_call(self, clues: ProcessClues, session_id: str | None) -> None:
        del self.calls[clues]
        self.begin_idle_time(session_id)

    def begin_idle_time(self, session_id: str | None) -> None:
        self.last_used = time.monotonic()
        if session_id in self.sessions:
            self.idle_since.pop(session_id, None)
            self.idle_since[session_id] = self.last_used

    def idle_without_tasks(self) -> dict[str, float]:
        """Those of `idle_since` that can be closed without ending a background task."""
        busy = {task.session_id for task in self._tasks.running()}
        return {each: since for each, since in self.idle_since.items() if each not in busy}

    def note_tool_calls(self, names: Collection[str]) -> None:
        self._unasked_writes.note_tool_calls(names)

    async def may_write_unasked(self, context: LaunchContext) -> bool:
        """Whether a file could change, once it is prompted, without our being asked."""
        assert self._process
        return await self._unasked_writes.are_possible(self._process, context)

    async def open_session(self, context: LaunchContext) -> Session:
        """Resume the request's session, or start one."""
        if not self._connected.is_set():
            await self._while_alive(self._connected.wait())
        assert self._connection
        session = await self._while_alive(self._connection.open(context))
        self.sessions_opened += 1
        self.sessions[session.id] = session
        self.doors[session.id] = context.door
        return session

    async def wait_for(self, task: asyncio.Task[_T]) -> _T:
        """The task's result. If the process ends first, its failure or a `ConnectionError`.

        The task is never cancelled here, so that the caller can wind it down.
        """
        await asyncio.wait([task, self._lifetime], return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            return task.result()
        raise self._lifetime.exception() or ConnectionError("the process ended")

    async def close_session(self, session_id: str) -> None:
        """Close a session and end what it left running. If that is under way, wait for it."""
        self.idle_since.pop(session_id, None)
        self.doors.pop(session_id, None)
        self.unused = {place: each for place, each in self.unused.items() if each.id != session_id}
        if session := self.sessions.pop(session_id, None):
            self._closing[session_id] = asyncio.create_task(self._close(session))
        if closing := self._closing.get(session_id):
            await uninterrupted(closing)

    async def end_strays(self, session_id: str, clues: ProcessClues | None) -> None:
        """End the processes that a call left running, or without `clues` all of a session's."""
        if self._process is None or not (self._session_variable or clues):
            return
        is_ours = dict.fromkeys(self.sessions, False)
        is_ours[session_id] = True
        await asyncio.to_thread(end_strays, self._process, clues, self._session_variable, is_ours)

    def retire(self) -> None:
        """Take no more calls. The pool ends the process after those that are under way."""
        self.is_retired = True

    async def end(self) -> None:
        self.retire()
        self._told_to_end.set()
        await uninterrupted(asyncio.gather(self._lifetime, return_exceptions=True))

    async def _while_alive(self, work: Coroutine[Any, Any, _T]) -> _T:
        """As `wait_for`, but the work is cancelled if we stop waiting for it."""
        task = asyncio.create_task(work)
        try:
            return await self.wait_for(task)
        finally:
            await cancel_and_wait(task)

    async def _close(self, session: Session) -> None:
        try:
            await best_effort(session.close(), _CLOSE_SECONDS)
            await self.end_strays(session.id, None)
        finally:
            del self._closing[session.id]

    async def _run(
        self, program: Program, live: Live, launch: Launch, context: LaunchContext
    ) -> None:
        async with program.running(launch, context) as process:
            self._process = process
            started = StartedProcess(
                process,
                context,
                launch.session_id,
                program.totals.share,
                tasks=self._tasks if context.config.follows_tasks else None,
            )
            await self._attend(process, live, started)

    async def _attend(self, process: Process, live: Live, started: StartedProcess) -> None:
        """Connect to the process, and clean up once it exits or is told to end."""
        reading_stderr = asyncio.create_task(self._read_stderr(process))
        handshake = asyncio.ensure_future(live.connect(started))
        endings = [
            asyncio.create_task(process.wait()),
            asyncio.create_task(self._told_to_end.wait()),
        ]
        try:
            await asyncio.wait([handshake, *endings], return_when=asyncio.FIRST_COMPLETED)
            if handshake.done():
                self._connection = handshake.result()
                self._connected.set()
                await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.retire()
            self._tasks.note_cut_short(self._tasks.running_in(self.sessions), PROCESS_ENDED)
            await cancel_and_wait(handshake, *endings)
            await process.end()
            await asyncio.gather(reading_stderr, return_exceptions=True)
            if self._connection:
                await self._connection.close()

    async def _read_stderr(self, process: Process) -> None:
        async for line in lines(process.stderr):
            self._stderr_tail.append(line[:_STDERR_LINE_BYTES])
            for log in self.calls.values():
                log.add(line)


def _mark_failure_as_seen(task: asyncio.Task[None]) -> None:
    """The calls that wait on a process hear of its failure. With none, asyncio would log it."""
    if not task.cancelled():
        task.exception()
