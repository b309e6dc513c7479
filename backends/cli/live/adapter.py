"""The adapter that keeps agent processes warm, bounded in number and in idle time."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import psutil

from backends.cli.live.call_processes import ProcessClues
from backends.cli.live.callbacks import Relay
from backends.cli.live.process import AgentProcess
from backends.cli.live.protocol import Session
from backends.cli.program import Program
from backends.cli.spec import CliSpec, LaunchContext
from backends.cli.validation import unreadable, validated, validated_result
from backends.deadline import Deadline
from backends.errors import BAD_JSON_ERRORS, CallError, error_result
from backends.process.tasks import cancel_and_wait, uninterrupted
from backends.types import (
    Authorize,
    BackendAdapterConfig,
    BackendEventResult,
    Cancelled,
    ErrorKind,
    Installation,
    SessionStarted,
    Spent,
    StreamCallback,
    TurnRequest,
)

MAX_IDLE_SESSIONS = 32  # kept open in one shared process
MAX_OPENED = 500  # not every agent frees a closed session, so a process is replaced after these


class LiveAdapter:
    def __init__(self, agent: CliSpec, config: BackendAdapterConfig) -> None:
        self.name = agent.name
        declared = agent.live.capabilities or replace(agent.capabilities, approvals=True)
        self.capabilities = replace(declared, repository_setup=True)
        self._live, self._config = agent.live, config
        self._program = Program(agent, config, self.capabilities)
        self._pool: list[AgentProcess] = []
        self._closed = False
        self._changed = asyncio.Event()
        self._janitor: asyncio.Task[None] | None = None

    async def validate(self) -> None:
        await self._program.validate()

    async def inspect(self) -> Installation:
        return await self._program.inspect()

    def resume_command(self, session_id: str) -> list[str] | None:
        return self._program.resume_command(session_id)

    async def release(self, session_id: str) -> None:
        for warm in list(self._pool):
            if session_id in warm.sessions or session_id in warm.leaving:
                if warm.turns or (warm.usable and len(warm.sessions) > 1):
                    await warm.forget(session_id)
                else:
                    await warm.end()

    async def close(self) -> None:
        self._closed = True
        if self._janitor:
            await cancel_and_wait(self._janitor)
        await uninterrupted(asyncio.gather(*(warm.end() for warm in self._pool)))
        self._pool.clear()
        self._program.close()

    async def execute(
        self, request: TurnRequest, on_event: StreamCallback, authorize: Authorize
    ) -> BackendEventResult:
        deadline = Deadline(self._config.timeout_ms)
        relay = Relay(on_event, deadline.pausing(authorize), request.session_id)
        try:
            context = await self._program.context(request)
            began = datetime.now(UTC)
            async with deadline:
                result = await self._attempt(context, relay)
                if result is None:
                    result = await self._attempt(context, relay, last=True)
            if result and result.rejected:
                await self._program.retract(context, began, self.release)
        except TimeoutError:
            if not deadline.expired:
                raise
            result = deadline.result(relay.session_id)
        except CallError as error:
            result = error_result(str(error), error.kind)
        except asyncio.CancelledError:
            await on_event(Cancelled(relay.log.text()))
            raise
        assert result
        result = replace(result, usage=result.usage or relay.usage)
        return self._program.conclude(result, relay.session_id, relay.log.text())

    async def _attempt(
        self, context: LaunchContext, relay: Relay, last: bool = False
    ) -> BackendEventResult | None:
        """None when a process from an earlier turn proved dead before it did anything."""
        warm = await self._choose(context)
        reused = warm.process is not None
        footprint = ProcessClues(context.request.directory)
        for other in warm.turns:
            footprint.meet(other)
        warm.turns[footprint] = relay.log.add
        warm.idle_since.pop(relay.session_id or "", None)
        try:
            session = await self._session(warm, context)
            await relay.announce(validated(SessionStarted(session.id)))
            result = await self._prompt(warm, session, context, relay, footprint)
            return validated_result(result)
        except BAD_JSON_ERRORS as error:
            return unreadable(self.name, error)
        except ConnectionError as error:
            await warm.end()
            if reused and not (relay.heard or last or self._closed):
                return None
            status = warm.process and warm.process.returncode
            said = warm.last_words() or error
            return error_result(f"{self.name} stopped unexpectedly (status {status}).\n{said}")
        finally:
            del warm.turns[footprint]
            warm.last_used = time.monotonic()
            if relay.session_id in warm.sessions:
                warm.idle_since[relay.session_id] = warm.last_used
            self._changed.set()
            if not warm.turns and not warm.sessions:
                await warm.end()

    async def _choose(self, context: LaunchContext) -> AgentProcess:
        """The caller must claim it before awaiting anything."""
        request, launch = context.request, self._live.launch(context)
        shared = self._live.shared
        place = None if shared and not self._config.confine else request.directory
        key = (tuple(launch.args), tuple(sorted(launch.env.items())), request.access, place)
        if not shared:  # its own id, in the launch that resumes it, must not tell it apart
            same = self._live.launch(replace(context, request=replace(request, session_id="any")))
            key = (tuple(same.args), *key[1:])
        if session_id := request.session_id:
            for warm in self._pool:
                if session_id in warm.sessions and warm.usable and warm.key == key:
                    return warm
            await self.release(session_id)  # two processes on one session lose turns
        for warm in self._pool if shared else ():
            if warm.usable and warm.key == key:
                return warm
        self._pool.append(warm := AgentProcess(key, self._program, self._live, launch, context))
        if self._janitor is None or self._janitor.done():
            self._janitor = asyncio.create_task(self._tidy())
        return warm

    async def _session(self, warm: AgentProcess, context: LaunchContext) -> Session:
        session = warm.sessions.get(context.request.session_id or "")
        if session is None:
            connection = await warm.connection()
            session = await warm.guard(connection.open(context))
            warm.opened += 1
            warm.sessions[session.id] = session
        return session

    async def _prompt(
        self,
        warm: AgentProcess,
        session: Session,
        context: LaunchContext,
        relay: Relay,
        footprint: ProcessClues,
    ) -> BackendEventResult:
        if self._live.shared:
            footprint.older = set(psutil.pids())
        task = asyncio.create_task(session.prompt(relay.begin(context, footprint.commands)))
        try:
            result = await warm.outcome(task)
        except CallError as error:
            result = error_result(str(error), error.kind)
        except BaseException:
            await uninterrupted(self._interrupt(warm, session, task, relay, footprint))
            raise
        finally:
            await relay.end()
        if result.error_kind is ErrorKind.SESSION_LOST:
            warm.sessions.pop(session.id, None)
        return result

    async def _interrupt(
        self,
        warm: AgentProcess,
        session: Session,
        task: asyncio.Task[BackendEventResult],
        relay: Relay,
        footprint: ProcessClues,
    ) -> None:
        """End a turn and its processes. An agent that will not stop gets no further turn."""
        if not task.done() and not warm.life.done():
            stopped = asyncio.gather(session.cancel(), relay.end(), asyncio.wait([task]))
            await warm.attempt(stopped, 2)
        obeyed = task.done() and not task.cancelled() and not task.exception()
        await cancel_and_wait(task)
        if obeyed and (usage := task.result().usage):
            await relay.announce(Spent(usage))
        warm.retired |= not obeyed or not self._live.shared
        if warm.retired and len(warm.turns) == 1:
            await warm.end()
        else:
            await warm.end_strays(session.id, footprint)

    async def _tidy(self) -> None:
        """Runs while there are processes, so that no turn waits for the clearing up."""
        while self._pool:
            idle = [warm.last_used for warm in self._pool if not warm.turns]
            idle += [since for warm in self._pool for since in warm.idle_since.values()]
            wait = min(idle) + self._config.idle_seconds - time.monotonic() if idle else None
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._changed.wait()
            self._changed.clear()
            await self._evict(time.monotonic() - self._config.idle_seconds)

    async def _evict(self, expiry: float) -> None:
        """End what is spent, expired or too much, longest idle first. Running turns all stay."""
        excess = len(self._pool) - self._config.max_warm
        for warm in sorted(self._pool, key=lambda warm: (warm.usable, warm.last_used)):
            spent = not warm.usable or warm.opened >= MAX_OPENED
            if not warm.turns and (spent or excess > 0 or warm.last_used <= expiry):
                excess -= 1
                await warm.end()
                self._pool.remove(warm)
                continue
            while oldest := next(iter(warm.idle_since.items()), None):
                if oldest[1] > expiry and len(warm.idle_since) <= MAX_IDLE_SESSIONS:
                    break
                await warm.forget(oldest[0])
