"""One warm agent process, and the sessions that it holds."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from contextlib import suppress
from typing import Any, TypeVar

from backends.cli.live.call_processes import ProcessClues, end_strays
from backends.cli.live.protocol import Connection, Session, StartedProcess
from backends.cli.program import Program
from backends.cli.spec import Launch, LaunchContext, Live
from backends.process.spawn import Process, lines
from backends.process.tasks import cancel_and_wait, uninterrupted

_T = TypeVar("_T")


class AgentProcess:
    """Starts its process at once. A task of its own lives exactly as long as that."""

    def __init__(
        self, key: Hashable, program: Program, live: Live, launch: Launch, context: LaunchContext
    ) -> None:
        self.key = key
        self.process: Process | None = None
        self.sessions: dict[str, Session] = {}
        self.idle_since: dict[str, float] = {}  # the sessions with no turn, longest idle first
        self.leaving: dict[str, asyncio.Task[None]] = {}
        self.turns: dict[ProcessClues, Callable[[bytes], None]] = {}  # running, with their raw logs
        self.opened = 0
        self.last_used = time.monotonic()
        self.retired = False  # takes no more turns, and ends after those that it has
        self._directory = context.request.directory
        self._variable = live.session_variable
        self._stderr: deque[bytes] = deque(maxlen=40)
        self._connection: Connection | None = None
        self._ready, self._stop = asyncio.Event(), asyncio.Event()
        self.life = asyncio.create_task(self._live(program, live, launch, context))
        # Its failure is told to the turns that wait on it, and there may be none.
        self.life.add_done_callback(lambda life: life.cancelled() or life.exception())

    @property
    def usable(self) -> bool:
        exited = self.process and (self.process.returncode is not None)
        # The directory that it started in may be a worktree, since pruned.
        return not (self.retired or exited or self.life.done()) and self._directory.is_dir()

    def last_words(self) -> str:
        return b"".join(self._stderr).decode(errors="replace").strip()

    async def connection(self) -> Connection:
        if not self._ready.is_set():
            await self.guard(self._ready.wait())
        assert self._connection
        return self._connection

    async def guard(self, work: Coroutine[Any, Any, _T]) -> _T:
        """Do the work, but raise `ConnectionError` if the process ends first."""
        task = asyncio.create_task(work)
        try:
            return await self.outcome(task)
        finally:
            await cancel_and_wait(task)

    async def outcome(self, task: asyncio.Task[_T]) -> _T:
        """As `guard`, but cancelling this leaves the task running."""
        await asyncio.wait([task, self.life], return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            return task.result()
        raise self.life.exception() or ConnectionError("the process ended")

    async def forget(self, session_id: str) -> None:
        """Close a session and end what it left running, or wait for that to be done."""
        self.idle_since.pop(session_id, None)
        if session := self.sessions.pop(session_id, None):
            self.leaving[session_id] = asyncio.create_task(self._close(session))
        if leaving := self.leaving.get(session_id):
            await uninterrupted(leaving)

    async def end_strays(self, session_id: str, footprint: ProcessClues | None) -> None:
        owners = dict.fromkeys(self.sessions, False) | {session_id: True}
        if self.process and (self._variable or footprint):
            await asyncio.to_thread(end_strays, self.process, footprint, self._variable, owners)

    async def attempt(self, work: Awaitable[object], seconds: float = 1.5) -> bool:
        """Ask something of an agent that may be past answering."""
        try:
            await asyncio.wait_for(work, seconds)
        except Exception:
            return False
        return True

    async def end(self) -> None:
        self.retired = True
        self._stop.set()
        await uninterrupted(asyncio.gather(self.life, return_exceptions=True))

    async def _close(self, session: Session) -> None:
        try:
            await self.attempt(session.close())
            await self.end_strays(session.id, None)
        finally:
            del self.leaving[session.id]

    async def _live(
        self, program: Program, live: Live, launch: Launch, context: LaunchContext
    ) -> None:
        process = self.process = await program.start(launch, context)
        link = StartedProcess(process, context, launch.session_id, program.totals.share)
        stderr = asyncio.create_task(self._read_stderr(link))
        handshake = asyncio.ensure_future(live.connect(link))
        endings = [asyncio.create_task(process.wait()), asyncio.create_task(self._stop.wait())]
        try:
            await asyncio.wait([handshake, *endings], return_when=asyncio.FIRST_COMPLETED)
            if handshake.done():
                self._connection = handshake.result()
                self._ready.set()
                await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.retired = True
            await cancel_and_wait(handshake, *endings)
            await process.end()
            await asyncio.gather(stderr, return_exceptions=True)
            if self._connection:
                await self._connection.close()

    async def _read_stderr(self, link: StartedProcess) -> None:
        async for line in lines(link.process.stderr):
            self._stderr.append(line[:2000])
            for log in self.turns.values():
                log(line)
            if link.on_stderr:
                with suppress(Exception):  # whatever happens, the pipe must be drained
                    await link.on_stderr(line.decode(errors="replace"))
