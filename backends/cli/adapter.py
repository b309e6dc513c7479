"""What the one-shot and the live adapter do alike, around each call to a CLI."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from backends.cli.door import DoorPass, without_tokens
from backends.cli.doorkeeper import Doorkeeper
from backends.cli.program import Program
from backends.cli.spec import CliSpec, Launch, LaunchContext
from backends.deadline import Deadline
from backends.errors import CallError, error_result
from backends.process.capture import Capture
from backends.sandbox import Command
from backends.toolbox import SERVER_NAME
from backends.types import (
    Authorize,
    BackendAdapterConfig,
    BackendError,
    BackendEventResult,
    Cancelled,
    Capabilities,
    ErrorKind,
    Installation,
    Note,
    StreamCallback,
    TurnRequest,
)


class CallSoFar(Protocol):
    """What is known of a call at any moment, and so even when it is cut short."""

    session_id: str | None
    log: Capture


class CliAdapter(ABC):
    """A `BackendAdapter`, `LocalProgram` and `SandboxedProgram` for the CLI of a `CliSpec`."""

    def __init__(
        self, spec: CliSpec, config: BackendAdapterConfig, capabilities: Capabilities
    ) -> None:
        self.name = spec.name
        self.capabilities = replace(
            capabilities, repository_setup=True, sandbox=spec.confinement is not None
        )
        self._spec = spec
        self._config = config
        self._program = Program(spec, config, self.capabilities)
        offers_built_in_tools = config.mcp_tools and spec.takes_built_in_tools
        self._door = Doorkeeper(config, offers_built_in_tools=offers_built_in_tools)

    @abstractmethod
    async def execute(
        self, request: TurnRequest, on_event: StreamCallback, authorize: Authorize
    ) -> BackendEventResult: ...

    @abstractmethod
    async def release(self, session_id: str) -> None:
        """End whatever is kept running for the session, which stays resumable."""

    async def validate(self) -> None:
        await self._program.validate()

    async def inspect(self) -> Installation:
        return await self._program.executable.inspect()

    def resume_command(self, session_id: str) -> list[str] | None:
        if self._spec.resume_args is None:
            return None
        command = self._spec.command(self._config) or self._spec.commands[0]
        return [command, *self._spec.resume_args(session_id)]

    async def try_in_sandbox(self, request: TurnRequest) -> tuple[str, ...]:
        context = await self._program.context(request)
        await self._program.check_start_in_sandbox(context)
        return context.confinement.credentials_inside if context.confinement else ()

    @asynccontextmanager
    async def in_terminal(self, request: TurnRequest) -> AsyncIterator[Command]:
        if not (self._spec.resume_args and request.session_id):
            raise BackendError(f"{self.name} has no terminal program.")
        context = await self._program.context(request)
        launch = Launch(self._spec.resume_args(request.session_id))
        async with self._program.command_for(launch, context) as command:
            yield command

    async def close(self) -> None:
        await self._door.close()
        self._program.close()

    async def _supervise(
        self,
        call: Callable[[LaunchContext], Awaitable[BackendEventResult]],
        request: TurnRequest,
        on_event: StreamCallback,
        deadline: Deadline,
        so_far: CallSoFar,
    ) -> BackendEventResult:
        """Make the call within the deadline. A refusal or a time-out becomes an error result.

        The host checks access and time as well, since a plug-in might not. An adapter does not
        rely on that, because it is public and may be called directly.
        """
        door = None
        session_id = None  # a one-shot CLI may name it only in its result
        try:
            door = await self._pass_for(request)
            context, namesake = await self._context_for(request, door)
            began = datetime.now(UTC)
            async with deadline:
                result = await call(context)
            session_id = result.session_id or so_far.session_id
            self._program.note_session(context, session_id)
            if not result.is_error and self._has_newly_missed_team_tools(request, door, namesake):
                await on_event(Note(self._note_on_missed_tools(namesake)))
            if result.rejected:
                await self._retract(context, began)
        except TimeoutError:
            if not deadline.expired:
                raise
            return deadline.result(so_far.session_id)
        except CallError as error:
            return error_result(str(error), error.kind)
        except asyncio.CancelledError:
            await on_event(Cancelled(without_tokens(so_far.log.text())))
            raise
        finally:
            self._door.note_session(door, session_id or so_far.session_id)
        return result

    def _unused_session_id(self, directory: Path) -> str | None:
        """Of a session that was opened there ahead of its first call."""
        return None

    async def _pass_for(self, request: TurnRequest) -> DoorPass | None:
        if not self.capabilities.supplied_tools:
            return None
        return await self._door.pass_for(request, self._unused_session_id(request.directory))

    async def _context_for(
        self, request: TurnRequest, door: DoorPass | None
    ) -> tuple[LaunchContext, Path | None]:
        """Also returns the file of settings that has an MCP server with our name, if one does.

        Our tools run without the CLI asking, so it gets none beside such a server.
        """
        context = await self._program.context(request, door)
        is_live = self._config.mode == "live"
        if door and is_live and (namesake := self._spec.live.file_with_namesake(context)):
            return replace(context, door=None), namesake
        return context, None

    def _has_newly_missed_team_tools(
        self, request: TurnRequest, door: DoorPass | None, namesake: Path | None
    ) -> bool:
        """A CLI that cannot or will not use our server says nothing. True once for each pass."""
        has_team_tools = any(tool.is_the_teams for tool in request.tools)
        if not (has_team_tools and self.capabilities.supplied_tools):
            return False
        if door is None:  # it would not open
            return True
        visitor = door.visitor
        if visitor.is_reported_absent or (visitor.has_listed and not namesake):
            return False
        visitor.is_reported_absent = True
        return True

    def _note_on_missed_tools(self, namesake: Path | None) -> str:
        problem = f"{self.name} did not connect to the team's tools, so it works without them."
        if namesake:
            return f"{problem} {namesake} has an MCP server called {SERVER_NAME}. Rename it."
        return f"{problem} `!backend` chooses another."

    async def _retract(self, context: LaunchContext, began: datetime) -> None:
        """Take a rejected message out of a resumed session, for a CLI that would keep it."""
        session_id = context.request.session_id
        if self._spec.retract and session_id:
            await self.release(session_id)
            await asyncio.to_thread(self._spec.retract, context, began)

    def _conclude(self, result: BackendEventResult, so_far: CallSoFar) -> BackendEventResult:
        """Add the raw log, and the session's id unless the session was lost."""
        if result.is_error:
            result = self._explain_error(result)
        if result.error_kind is ErrorKind.SESSION_LOST:
            session_id = None
        else:
            session_id = result.session_id or so_far.session_id
        return replace(result, session_id=session_id, raw_log=without_tokens(so_far.log.text()))

    def _explain_error(self, result: BackendEventResult) -> BackendEventResult:
        """Tidy the error's text, find its kind if it has none, and say how to log in."""
        tidied = error_result(result.response_text, result.error_kind)
        text, advice = tidied.response_text, result.advice
        if tidied.error_kind is ErrorKind.AUTH:
            advice = self._spec.login_advice
            text += f"\n{advice}"
        return replace(
            result,
            response_text=text,
            advice=advice,
            error_kind=tidied.error_kind,
            rejected=result.rejected or tidied.rejected,
        )
