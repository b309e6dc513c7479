"""The adapter that talks to a CLI whose process keeps running between calls."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from backends.background import BackgroundTask
from backends.cli.adapter import CliAdapter
from backends.cli.door import Callbacks
from backends.cli.live.call_processes import ProcessClues
from backends.cli.live.caller_link import CallerLink
from backends.cli.live.pool import ProcessPool
from backends.cli.live.process import AgentProcess
from backends.cli.live.protocol import PromptCallbacks, Session
from backends.cli.live.task_list import CALL_INTERRUPTED
from backends.cli.spec import CliSpec, LaunchContext
from backends.cli.validation import unreadable_result, validated, validated_result
from backends.deadline import Deadline
from backends.errors import BAD_JSON_ERRORS, CallError, error_result
from backends.process.tasks import best_effort, cancel_and_wait, uninterrupted
from backends.types import (
    Authorize,
    BackendAdapterConfig,
    BackendEventResult,
    ErrorKind,
    SessionStarted,
    Spent,
    StreamCallback,
    TurnRequest,
)

_CANCEL_SECONDS = 2  # for an agent to stop when asked
_START_AHEAD_SECONDS = 120


class _StaleProcessError(Exception):
    """A process from an earlier call proved dead before it did anything in this one."""


class LiveAdapter(CliAdapter):
    def __init__(self, spec: CliSpec, config: BackendAdapterConfig) -> None:
        capabilities = spec.live.capabilities or replace(spec.capabilities, approvals=True)
        super().__init__(spec, config, replace(capabilities, awaits_checkpoint=True))
        self._pool = ProcessPool(self._program, spec.live, config)
        self._closed = False

    async def release(self, session_id: str) -> None:
        await self._pool.release(session_id)

    async def start_ahead(self, request: TurnRequest) -> None:
        door = await self._pass_for(request)
        context, _ = await self._context_for(request, door)
        folders = self._spec.state_paths(context.env)
        try:
            async with asyncio.timeout(_START_AHEAD_SECONDS):
                session_id = await self._pool.open_ahead(context, folders)
        except (ConnectionError, TimeoutError, *BAD_JSON_ERRORS) as error:
            raise CallError(f"{self.name} did not start: {error!r}") from error
        self._door.note_session(door, session_id)

    async def end_unused_session(self, directory: Path) -> None:
        if unused := self._pool.unused_session(directory):
            await self._pool.release(unused.id)

    def background_tasks(self) -> list[BackgroundTask]:
        return self._pool.tasks.all()

    async def drop_tasks(self, keys: Collection[str]) -> None:
        await self._pool.tasks.drop(keys)

    async def close(self) -> None:
        self._closed = True
        await self._pool.close()
        await super().close()

    async def execute(
        self, request: TurnRequest, on_event: StreamCallback, authorize: Authorize
    ) -> BackendEventResult:
        deadline = Deadline(self._config.timeout_ms)
        caller = CallerLink(on_event, deadline.pausing(authorize), request.session_id)
        call = partial(self._call, caller)
        result = await self._supervise(call, request, on_event, deadline, caller)
        result = replace(result, usage=result.usage or caller.usage)
        return self._conclude(result, caller)

    def _unused_session_id(self, directory: Path) -> str | None:
        unused = self._pool.unused_session(directory)
        return unused.id if unused else None

    async def _call(self, caller: CallerLink, context: LaunchContext) -> BackendEventResult:
        """A process that died while idle is replaced once, without anyone noticing."""
        with suppress(_StaleProcessError):
            return await self._attempt(context, caller, may_retry=True)
        return await self._attempt(context, caller, may_retry=False)

    async def _attempt(
        self, context: LaunchContext, caller: CallerLink, *, may_retry: bool
    ) -> BackendEventResult:
        clues = ProcessClues(context.request.directory)
        process, session = await self._pool.take(context, clues, caller.log)
        is_reused = process.has_started
        try:
            session = session or await process.open_session(context)
            if await process.may_write_unasked(context):
                await context.request.until_checkpointed()
            await caller.announce(validated(SessionStarted(session.id)))
            result = await self._prompt(process, session, context, caller, clues)
            return validated_result(result)
        except BAD_JSON_ERRORS as error:
            return unreadable_result(self.name, error)
        except ConnectionError as error:
            await process.end()
            if may_retry and is_reused and not caller.agent_has_acted and not self._closed:
                raise _StaleProcessError from error
            return error_result(
                f"{self.name} stopped unexpectedly (status {process.returncode}).\n"
                f"{process.last_words() or error}"
            )
        finally:
            process.note_tool_calls(caller.tools_called)
            await self._pool.give_back(process, clues, session.id if session else None)

    async def _prompt(
        self,
        process: AgentProcess,
        session: Session,
        context: LaunchContext,
        caller: CallerLink,
        clues: ProcessClues,
    ) -> BackendEventResult:
        if self._spec.live.shared:
            clues.older_pids.update(psutil.pids())
        prompting = asyncio.create_task(self._send(session, caller.begin(context, clues.commands)))
        try:
            result = await caller.follow(process.wait_for(prompting))
        except CallError as error:
            result = error_result(str(error), error.kind)
        except BaseException:
            await uninterrupted(self._interrupt(process, session, prompting, caller, clues))
            raise
        finally:
            await caller.end()
        if result.error_kind is ErrorKind.SESSION_LOST:
            process.sessions.pop(session.id, None)
        return result

    async def _send(self, session: Session, callbacks: PromptCallbacks) -> BackendEventResult:
        callers = Callbacks(callbacks.emit, callbacks.authorize)
        door_pass = callbacks.context.door
        async with self._door.during_prompt(door_pass, callbacks.request, callers) as for_cli:
            callbacks = replace(callbacks, emit=for_cli.on_event, authorize=for_cli.authorize)
            return await session.prompt(callbacks)

    async def _interrupt(
        self,
        process: AgentProcess,
        session: Session,
        prompting: asyncio.Task[BackendEventResult],
        caller: CallerLink,
        clues: ProcessClues,
    ) -> None:
        """End a call, and what it started. An agent that will not stop gets no further call."""
        if not prompting.done() and not process.has_ended:
            tasks = self._pool.tasks
            stopping = asyncio.gather(
                tasks.stop(tasks.running_in({session.id}), CALL_INTERRUPTED),
                session.cancel(),
                caller.end(),
                asyncio.wait([prompting]),
                return_exceptions=True,  # one that fails must not cut the others short
            )
            await best_effort(stopping, _CANCEL_SECONDS)
        obeyed = prompting.done() and not prompting.cancelled() and not prompting.exception()
        await cancel_and_wait(prompting)

        usage = prompting.result().usage if obeyed else None
        if usage:
            await caller.announce(Spent(usage))

        # A process that holds only this session is ended too: that is the surest way to end
        # all that the call started.
        if not obeyed or not self._spec.live.shared:
            process.retire()
        is_its_last_call = process.is_retired and len(process.calls) == 1
        if is_its_last_call:
            await process.end()
        else:
            await process.end_strays(session.id, clues)
