"""Runs one prompt on one backend, whoever wrote that backend."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import structlog

from backends.access import refusal
from backends.deadline import Deadline
from backends.errors import own_error
from backends.repository.setup import read_setup
from backends.text import paragraphs
from backends.types import (
    Authorize,
    BackendAdapter,
    BackendAdapterConfig,
    BackendError,
    BackendEventResult,
    Decision,
    ErrorKind,
    Event,
    PermissionOption,
    Question,
    SessionStarted,
    StreamCallback,
    ToolState,
    TurnRequest,
    Usage,
)
from gateway.host.agent.assignment import Assignment, Background
from gateway.host.agent.boundary import refusal_of_closed_sandbox
from gateway.host.agent.prompt_text import compose
from gateway.host.permissions.judge import Rules

log = structlog.get_logger()

_MAX_GRACE_MS = 5_000


@dataclass(frozen=True, kw_only=True)
class EventResult:
    """Exactly one of `text` and `error` is set."""

    text: str | None = None
    error: str | None = None
    error_kind: ErrorKind | None = None
    session_id: str | None = None
    usage: Usage | None = None


def to_event_result(result: BackendEventResult) -> EventResult:
    if result.is_error:
        return EventResult(
            error=result.response_text,
            error_kind=result.error_kind or ErrorKind.FAILED,
            session_id=result.session_id,
            usage=result.usage,
        )
    return EventResult(text=result.response_text, session_id=result.session_id, usage=result.usage)


class AgentRuntime:
    """Holds any adapter to its access and its time limit, and turns its crash into an error.

    It keeps nothing from one call to the next, so one runtime serves all of a backend's calls.
    """

    def __init__(self, backend: BackendAdapter, config: BackendAdapterConfig | None = None) -> None:
        self.backend = backend
        self.config = config or BackendAdapterConfig()

    async def run(
        self,
        request: TurnRequest | str,
        on_event: StreamCallback | None = None,
        authorize: Authorize | None = None,
    ) -> EventResult:
        """Run one prompt.

        A plain string runs read-only, in the current directory and a new session.
        """
        if isinstance(request, str):
            prompt = compose(Assignment(text=request), Background()).message
            request = TurnRequest(prompt=prompt, message=request, directory=Path.cwd())
        return to_event_result(await self.execute(request, on_event, authorize))

    async def execute(
        self,
        request: TurnRequest,
        on_event: StreamCallback | None = None,
        authorize: Authorize | None = None,
    ) -> BackendEventResult:
        """As `run`, but returns the backend's own result, with its raw log."""
        backend = self.backend
        session_id = request.session_id  # for the result, should the adapter give none

        async def forward(event: Event) -> None:
            nonlocal session_id
            if isinstance(event, SessionStarted):
                session_id = event.session_id
            if on_event:
                await on_event(event)

        backstop = self._backstop()
        decide = authorize or partial(self._decide_unattended, request)

        async def decide_once_checkpointed(subject: ToolState | Question) -> Decision:
            await request.until_checkpointed()
            return await decide(subject)

        authorize = backstop.pausing(decide_once_checkpointed)
        try:
            self._check_access(request)
            if not backend.capabilities.awaits_checkpoint:
                await request.until_checkpointed()
            async with backstop:
                return await backend.execute(await self._with_setup(request), forward, authorize)
        except BackendError as error:
            return own_error(str(error), session_id=session_id)
        except Exception as error:
            if backstop.expired:  # report the limit that was set, and not the backstop's
                return Deadline(self.config.timeout_ms).result(session_id)
            log.exception("backend crashed", backend=backend.name)
            problem = f"The {backend.name} backend failed: {type(error).__name__}: {error}"
        return BackendEventResult(problem, session_id, is_error=True, error_kind=ErrorKind.FAILED)

    def _check_access(self, request: TurnRequest) -> None:
        """Raise `BackendError` if the backend cannot be held to the request's access.

        This is for users of the Python API. A run has checked it already, when it chose a backend.
        """
        backend = self.backend
        if problem := refusal(backend.name, backend.capabilities, request.access, self.config):
            raise BackendError(problem)
        is_closed = request.sandbox and request.sandbox.is_closed
        if is_closed and (problem := refusal_of_closed_sandbox(backend.name, backend.capabilities)):
            raise BackendError(problem)

    def _backstop(self) -> Deadline:
        """The time limit for an adapter that keeps none of its own.

        It expires a little late. That lets a built-in adapter time out first, which is better
        because its result has the raw log.
        """
        limit_ms = self.config.timeout_ms
        return Deadline(limit_ms + min(limit_ms // 2, _MAX_GRACE_MS))

    async def _with_setup(self, request: TurnRequest) -> TurnRequest:
        """Add the repository's instructions and skills, if the adapter does not do so itself."""
        capabilities = self.backend.capabilities
        if capabilities.repository_setup or not capabilities.tools:
            return request
        setup = await read_setup(request, self.config)
        return replace(request, system_prompt=paragraphs(request.system_prompt, setup.text()))

    async def _decide_unattended(
        self, request: TurnRequest, subject: ToolState | Question
    ) -> Decision:
        """The built-in rules decide, and whatever would need a person is denied."""
        if isinstance(subject, ToolState):
            readable = [request.uploads] if request.uploads else []
            readable += [attachment.path for attachment in request.attachments]
            rules = Rules(allowed_tools=self.config.allowed_tools)
            if decision := rules.judge(subject, request.directory, request.access, (), readable):
                return decision
        return Decision(PermissionOption.DENY, "Nobody is there to ask.", "no `authorize` given")
