"""The adapter that keeps agent processes warm, bounded in number and in idle time."""

from __future__ import annotations

import asyncio
import time
from dataclasses import replace

import psutil

from backends.agents.spec import Agent, Context
from backends.deadline import Deadline
from backends.failures import TurnError, failure
from backends.live.relay import Relay
from backends.live.session import Session
from backends.live.strays import Footprint, end_strays
from backends.live.warm import Warm, discard
from backends.process import finish
from backends.program import Program
from backends.types import (
    Authorize,
    BackendAdapterConfig,
    BackendEventResult,
    ErrorKind,
    Installation,
    SessionStarted,
    Spent,
    StreamCallback,
    TurnRequest,
)

MAX_SESSIONS = 32  # kept open in one shared process
MAX_OPENED = 500  # not every agent frees a closed session, so a process is replaced after these


class LiveAdapter:
    def __init__(self, agent: Agent, config: BackendAdapterConfig) -> None:
        self.name = agent.name
        self.capabilities = agent.live.capabilities or replace(agent.capabilities, approvals=True)
        self._live, self._config = agent.live, config
        self._program = Program(agent, config, self.capabilities)
        self._pool: list[Warm] = []
        self._janitor: asyncio.Task[None] | None = None

    async def validate(self) -> None:
        await self._program.validate()

    async def inspect(self) -> Installation:
        return await self._program.inspect()

    def resume_command(self, session_id: str) -> list[str] | None:
        return self._program.resume_command(session_id)

    async def release(self, session_id: str) -> None:
        for warm in [warm for warm in self._pool if session_id in warm.sessions]:
            await warm.forget(session_id)
            if not warm.turns and not (warm.sessions and warm.usable):
                await warm.end()
            elif (name := self._live.session_variable) and warm.process:
                await asyncio.to_thread(end_strays, warm.process, None, (name, session_id))

    async def close(self) -> None:
        if self._janitor:
            await discard(self._janitor)
        await finish(asyncio.gather(*(warm.end() for warm in self._pool)))
        self._pool.clear()
        self._program.close()

    async def execute(
        self, request: TurnRequest, on_event: StreamCallback, authorize: Authorize
    ) -> BackendEventResult:
        deadline = Deadline(self._config.timeout_ms)
        relay = Relay(on_event, deadline.pausing(authorize), request.session_id)
        try:
            context = self._program.context(request)
            async with deadline:
                result = await self._attempt(context, relay)
                if result is None:
                    result = await self._attempt(context, relay, last=True)
        except TimeoutError:
            result = deadline.result(relay.session_id)
        except TurnError as error:
            result = failure(str(error), error.kind)
        assert result
        result = replace(result, usage=result.usage or relay.usage)
        return self._program.conclude(result, relay.session_id, relay.log.text())

    async def _attempt(
        self, context: Context, relay: Relay, last: bool = False
    ) -> BackendEventResult | None:
        """None when a process from an earlier turn proved dead before it did anything."""
        warm = await self._choose(context)
        reused = warm.process is not None
        footprint = Footprint(context.request.directory)
        for other in warm.turns:
            footprint.meet(other)
        warm.turns[footprint] = relay.log.add
        try:
            session = await self._session(warm, context.request)
            await relay.announce(SessionStarted(session.id))
            return await self._prompt(warm, session, context.request, relay, footprint)
        except ConnectionError as error:
            await warm.end()
            if reused and not relay.heard and not last:
                return None
            status = warm.process and warm.process.returncode
            said = warm.last_words() or error
            return failure(f"{self.name} stopped unexpectedly (status {status}).\n{said}")
        finally:
            del warm.turns[footprint]
            warm.last_used = time.monotonic()
            await self._trim()

    async def _choose(self, context: Context) -> Warm:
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
        self._pool.append(warm := Warm(key, self._program, self._live, launch, context))
        if self._janitor is None or self._janitor.done():
            self._janitor = asyncio.create_task(self._expire())
        return warm

    async def _session(self, warm: Warm, request: TurnRequest) -> Session:
        session = warm.sessions.pop(request.session_id or "", None)
        if session is None:
            connection = await warm.connection()
            session = await warm.guard(connection.open(request))
            warm.opened += 1
        warm.sessions[session.id] = session
        return session

    async def _prompt(
        self, warm: Warm, session: Session, request: TurnRequest, relay: Relay, footprint: Footprint
    ) -> BackendEventResult:
        footprint.session_id = session.id
        if self._live.shared:
            footprint.older = set(psutil.pids())
        task = asyncio.create_task(session.prompt(relay.begin(request, footprint.commands)))
        try:
            result = await warm.outcome(task)
        except TurnError as error:
            result = failure(str(error), error.kind)
        except BaseException:
            await finish(self._interrupt(warm, session, task, relay, footprint))
            raise
        finally:
            await relay.end()
        if result.error_kind is ErrorKind.SESSION_LOST:
            warm.sessions.pop(session.id, None)
        return self._own_share(result, session.id)

    async def _interrupt(
        self,
        warm: Warm,
        session: Session,
        task: asyncio.Task[BackendEventResult],
        relay: Relay,
        footprint: Footprint,
    ) -> None:
        """End a turn and its processes. An agent that will not stop gets no further turn."""
        if not task.done() and not warm.life.done():
            stopped = asyncio.gather(session.cancel(), relay.end(), asyncio.wait([task]))
            await warm.attempt(stopped, 2)
        obeyed = task.done() and not task.cancelled() and not task.exception()
        await discard(task)
        if obeyed and (usage := self._own_share(task.result(), session.id).usage):
            await relay.announce(Spent(usage))
        warm.retired |= not obeyed or not self._live.shared
        if warm.retired and len(warm.turns) == 1:
            await warm.end()
        elif warm.process:
            name = self._live.session_variable
            label = (name, session.id) if name else None
            await asyncio.to_thread(end_strays, warm.process, footprint, label)

    def _own_share(self, result: BackendEventResult, session_id: str) -> BackendEventResult:
        if self._live.cumulative and result.usage:
            return replace(result, usage=self._program.totals.share(session_id, result.usage))
        return result

    async def _trim(self) -> None:
        """End idle processes that are spent, empty, expired or too many. Busy ones all stay."""
        expiry = time.monotonic() - self._config.idle_seconds
        self._pool = [warm for warm in self._pool if not warm.life.done()]
        excess = sum(not warm.retired for warm in self._pool) - self._config.max_warm
        for warm in sorted(self._pool, key=lambda warm: warm.last_used):
            spent = warm.retired or not warm.sessions or warm.opened >= MAX_OPENED
            if not warm.turns and (spent or excess > 0 or warm.last_used <= expiry):
                excess -= not warm.retired
                warm.stop()
        for warm in list(self._pool):
            busy = {footprint.session_id for footprint in warm.turns}
            if warm.usable and len(warm.sessions) > MAX_SESSIONS + len(busy):
                await self.release(next(each for each in warm.sessions if each not in busy))

    async def _expire(self) -> None:
        while self._pool:
            idle = [warm.last_used for warm in self._pool if not warm.turns and not warm.retired]
            now = time.monotonic()
            await asyncio.sleep(max(0.05, min(idle, default=now) + self._config.idle_seconds - now))
            await self._trim()
