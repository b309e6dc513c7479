"""The public task API: one coding task, on any backend.

It is a thin wrapper around `make_call`, which the calls of a chat turn go through as well.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from backends.registry import create_backend, resolve_backend_name
from backends.types import (
    Access,
    Attachment,
    Authorize,
    BackendAdapter,
    BackendAdapterConfig,
    BackendError,
    BackendEventResult,
    ContextFill,
    ErrorKind,
    StreamCallback,
    Usage,
)
from gateway.host.agent.assignment import Assignment, Purpose
from gateway.host.agent.call import Call, make_call
from gateway.host.agent.findings import read_review
from gateway.host.agent.runtime import AgentRuntime
from gateway.host.agent.spending import Account, Budget
from gateway.model.runner import Charge, Constraints, RepairTicket, Tier

if TYPE_CHECKING:
    from gateway.settings import Settings


@dataclass(frozen=True, kw_only=True)
class TaskEnv:
    """What stays the same from one task to the next."""

    repo_root: Path
    workspace_dir: Path  # where the agent runs
    backend_config: BackendAdapterConfig = field(default_factory=BackendAdapterConfig)
    budget: Budget = field(default_factory=Budget)
    ledger: Callable[[Charge], None] | None = None  # hears of every call, even a cancelled one
    settings: Settings | None = None  # for the model tiers and prices of CONFIG_FILE
    access: Access = Access.ASK
    uploads: Path | None = None  # a folder that the agent may read too
    system_prompt: str = ""
    on_event: StreamCallback | None = None
    authorize: Authorize | None = None
    may_read: Callable[[Path], bool] | None = None  # as in `TurnRequest`


@dataclass(frozen=True, kw_only=True)
class TaskInput:
    task: str
    context_pack: str = ""
    constraints: Constraints = field(default_factory=Constraints)
    scope: tuple[str, ...] = ()  # a changed file must match these as well
    repair_tickets: tuple[RepairTicket, ...] = ()
    iteration: int = 1
    model_tier: Tier = "default"
    model: str = ""  # wins over the tier
    author: str = "User"
    session_id: str | None = None
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TaskOutput:
    summary: str
    raw_log: str = ""
    usage: Usage = field(default_factory=Usage)
    is_error: bool = False
    error_kind: ErrorKind | None = None
    session_id: str | None = None
    findings: tuple[RepairTicket, ...] = ()  # from `self_review`
    context: ContextFill | None = None
    rejected: bool = False  # the model's server would not take what the request held


class CodingBackend(Protocol):
    """May also have `self_review`, with the signature of `implement`."""

    @property
    def id(self) -> str: ...

    async def prepare(self, env: TaskEnv) -> None: ...

    async def implement(self, input: TaskInput) -> TaskOutput: ...


class AgentCodingBackend:
    """The `CodingBackend` of an adapter, or of a backend's name."""

    def __init__(self, backend: BackendAdapter | str) -> None:
        self._adapter: BackendAdapter | None
        if isinstance(backend, str):
            self.id: str = resolve_backend_name(backend)
            self._adapter = None  # `prepare` makes it, from the environment's configuration
        else:
            self.id = backend.name
            self._adapter = backend
        self._owns_adapter = isinstance(backend, str)
        self._env: TaskEnv | None = None

    async def prepare(self, env: TaskEnv) -> None:
        if self._adapter is None:
            adapter = create_backend(self.id, env.backend_config)
            await adapter.validate()
            self._adapter = adapter
        self._env = env

    async def implement(self, input: TaskInput) -> TaskOutput:
        return _output(await self._call(input, Purpose.WORK))

    async def self_review(self, input: TaskInput) -> TaskOutput:
        """Read-only. The diff to review goes in `context_pack`."""
        result = await self._call(input, Purpose.REVIEW)
        review = read_review(result)
        return replace(_output(result), summary=review.verdict, findings=review.findings)

    async def compact(self, input: TaskInput) -> TaskOutput:
        """Summarise the session in place. Only for an adapter with `Capabilities.compact`."""
        return _output(await self._call(input, Purpose.COMPACT))

    async def close(self) -> None:
        """Close the adapter, if it was made here from a name."""
        if self._owns_adapter and self._adapter:
            await self._adapter.close()
            self._adapter = None

    async def _call(self, input: TaskInput, purpose: Purpose) -> BackendEventResult:
        env = self._env
        if self._adapter is None or env is None:
            raise BackendError(f"Call prepare(env) on the {self.id} coding backend first.")
        call = Call(
            assignment=_assignment(input, purpose),
            system_prompt=env.system_prompt,
            session_id=input.session_id,
            model=input.model,
            tier=input.model_tier,
            directory=env.workspace_dir,
            access=env.access,
            uploads=env.uploads,
            may_read=env.may_read,
            on_event=env.on_event,
            authorize=env.authorize,
        )
        account = Account(
            backend=self.id, budget=env.budget, ledger=env.ledger, settings=env.settings
        )
        return await make_call(AgentRuntime(self._adapter, env.backend_config), call, account)


def _assignment(input: TaskInput, purpose: Purpose) -> Assignment:
    return Assignment(
        text=input.task,
        author=input.author,
        purpose=purpose,
        attachments=input.attachments,
        constraints=input.constraints,
        scope=input.scope,
        tickets=input.repair_tickets,
        iteration=input.iteration,
        preface=input.context_pack,
    )


def _output(result: BackendEventResult) -> TaskOutput:
    return TaskOutput(
        summary=result.response_text,
        raw_log=result.raw_log,
        usage=result.usage or Usage(),
        is_error=result.is_error,
        error_kind=result.error_kind,
        session_id=result.session_id,
        context=result.context,
        rejected=result.rejected,
    )
