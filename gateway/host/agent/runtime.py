"""Runs one prompt on one backend, whoever wrote that backend."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import structlog

from backends.access import refusal
from backends.deadline import Deadline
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
from gateway.host.permissions.judge import Rules

log = structlog.get_logger()

_GRACE_MS = 5_000


@dataclass(frozen=True, kw_only=True)
class EventResult:
    """Exactly one of `text` and `error` is set."""

    text: str | None = None
    error: str | None = None
    error_kind: ErrorKind | None = None
    session_id: str | None = None
    usage: Usage | None = None


def to_event_result(result: BackendEventResult) -> EventResult:
    shared = EventResult(session_id=result.session_id, usage=result.usage)
    if result.is_error:
        kind = result.error_kind or ErrorKind.FAILED
        return replace(shared, error=result.response_text, error_kind=kind)
    return replace(shared, text=result.response_text)


class AgentRuntime:
    """Holds any adapter to its access and its time limit, and turns its crash into an error."""

    def __init__(self, backend: BackendAdapter, config: BackendAdapterConfig | None = None) -> None:
        self.backend = backend
        self._config = config or BackendAdapterConfig()

    async def run(
        self,
        request: TurnRequest | str,
        on_event: StreamCallback | None = None,
        authorize: Authorize | None = None,
    ) -> EventResult:
        """A plain string runs read-only, in the current directory and a new session."""
        if isinstance(request, str):
            request = TurnRequest(prompt=f"User: {request}", message=request, directory=Path.cwd())
        return to_event_result(await self.execute(request, on_event, authorize))

    async def execute(
        self,
        request: TurnRequest,
        on_event: StreamCallback | None = None,
        authorize: Authorize | None = None,
    ) -> BackendEventResult:
        """As `run`, with the backend's own result and its raw log."""
        backend, session_id = self.backend, request.session_id

        async def forward(event: Event) -> None:
            nonlocal session_id
            if isinstance(event, SessionStarted):
                session_id = event.session_id
            if on_event:
                await on_event(event)

        async def unattended(subject: ToolState | Question) -> Decision:
            return self._by_rule(subject, request)

        # Built-in adapters keep the time themselves, and have a raw log to give: they go first.
        limit = self._config.timeout_ms
        deadline = Deadline(limit + min(limit // 2, _GRACE_MS))
        try:
            if gap := refusal(backend.name, backend.capabilities, request.access, self._config):
                raise BackendError(gap)
            async with deadline:
                return await backend.execute(
                    await self._with_setup(request),
                    forward,
                    deadline.pausing(authorize or unattended),
                )
        except BackendError as error:
            text = str(error)
        except Exception as error:
            if deadline.expired:
                return Deadline(limit).result(session_id)
            log.exception("backend crashed", backend=backend.name)
            text = f"The {backend.name} backend failed: {type(error).__name__}: {error}"
        return BackendEventResult(text, session_id, True, ErrorKind.FAILED)

    async def _with_setup(self, request: TurnRequest) -> TurnRequest:
        """An agent that does not look for the repository's set-up gets it in its system prompt."""
        capabilities = self.backend.capabilities
        if capabilities.repository_setup or not capabilities.tools:
            return request
        setup = await read_setup(request, self._config)
        return replace(request, system_prompt=paragraphs(request.system_prompt, setup.text()))

    def _by_rule(self, subject: ToolState | Question, request: TurnRequest) -> Decision:
        if isinstance(subject, ToolState):
            rules = Rules(allowed_tools=self._config.allowed_tools)
            attached = [request.uploads, *(each.path for each in request.attachments)]
            readable = [path for path in attached if path]
            if decision := rules.judge(subject, request.directory, request.access, (), readable):
                return decision
        return Decision(PermissionOption.DENY, "Nobody is there to ask.", "no `authorize` given")
