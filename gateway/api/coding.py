"""The task API: one coding task, on any backend. The chat path runs on it too."""

from __future__ import annotations

import asyncio
import re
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
    Event,
    Spent,
    StreamCallback,
    TextDelta,
    TurnRequest,
    Usage,
)
from gateway.host.agent import prompt_text
from gateway.host.agent.pricing import with_cost, with_tokens
from gateway.host.agent.runtime import AgentRuntime
from gateway.host.interrupt import Interrupt, Interrupted
from gateway.model.runner import Charge, Constraints, RepairTicket, Tier

if TYPE_CHECKING:
    from gateway.settings import Settings

MAX_FINDINGS = 50
_LAST_WORD_SECONDS = 1
_OVER_BUDGET = "Stopped: the budget is used up. `!usage` shows what was spent."
_REVIEW = """\
Review the changes for bugs, security faults and missing tests. Change nothing.
Give a short verdict. Then give each problem that is worth fixing one line of its own, in this form:
FINDING: path:line | what is wrong | how to fix it"""
_FINDING = re.compile(r"^[-*\d. ]*FINDING:\**(.+)$\n?", re.MULTILINE)


@dataclass
class Budget:
    """Drawn down by each agent call whose cost is known."""

    remaining_usd: float | None = None  # None is unlimited

    def covers(self, cost_usd: float | None = None) -> bool:
        return self.remaining_usd is None or (cost_usd or 0) < self.remaining_usd


@dataclass(frozen=True, kw_only=True)
class TaskEnv:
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
        self.id: str = resolve_backend_name(backend) if isinstance(backend, str) else backend.name
        self._adapter = None if isinstance(backend, str) else backend
        self._owned = self._adapter is None
        self._env: TaskEnv | None = None

    async def prepare(self, env: TaskEnv) -> None:
        if self._adapter is None:
            adapter = create_backend(self.id, env.backend_config)
            await adapter.validate()
            self._adapter = adapter
        self._env = env

    async def implement(self, input: TaskInput) -> TaskOutput:
        repairing = input.repair_tickets or input.iteration > 1
        instructions = [
            prompt_text.repair(input.repair_tickets) if repairing else "",
            prompt_text.contract(input.constraints, input.scope),
        ]
        return await self._call(input, instructions, Access.FULL)

    async def self_review(self, input: TaskInput) -> TaskOutput:
        """Read-only. The diff to review goes in `context_pack`."""
        output = await self._call(input, [_REVIEW], Access.READ_ONLY)
        if output.is_error:
            return output
        lines = _FINDING.findall(output.summary)[:MAX_FINDINGS]
        return replace(
            output,
            summary=_FINDING.sub("", output.summary, MAX_FINDINGS).strip(),
            findings=tuple(_finding(number, line) for number, line in enumerate(lines, 1)),
        )

    async def compact(self, input: TaskInput) -> TaskOutput:
        """Summarise the session in place. Only for an adapter with `Capabilities.compact`."""
        return await self._call(input, [], Access.FULL, compact=True)

    async def close(self) -> None:
        """Close the adapter, if it was made here from a name."""
        if self._owned and self._adapter:
            await self._adapter.close()
            self._adapter = None

    async def _call(
        self, input: TaskInput, instructions: list[str], limit: Access, *, compact: bool = False
    ) -> TaskOutput:
        adapter, env = self._adapter, self._env
        if adapter is None or env is None:
            raise BackendError(f"Call prepare(env) on the {self.id} coding backend first.")
        if not env.budget.covers():
            return TaskOutput(summary=_OVER_BUDGET, is_error=True, error_kind=ErrorKind.FAILED)
        sections = [
            *instructions,
            input.context_pack,
            prompt_text.attachment_list(input.attachments),
        ]
        attachments = input.attachments  # all of them, since the adapter opens the way to each
        if not adapter.capabilities.images:
            attachments = tuple(Attachment(a.path, "application/octet-stream") for a in attachments)
        request = TurnRequest(
            prompt=prompt_text.compose(sections, input.author, input.task),
            message=input.task,
            directory=env.workspace_dir,
            session_id=input.session_id,
            model=input.model or _tier_model(adapter, input.model_tier, env.settings),
            system_prompt=env.system_prompt,
            access=env.access.within(limit),
            attachments=attachments,
            uploads=env.uploads,
            compact=compact,
            may_read=env.may_read,
        )
        runtime = AgentRuntime(backend=adapter, config=env.backend_config)
        meter = _Meter(self.id, env, request)
        result = BackendEventResult(_OVER_BUDGET, is_error=True, error_kind=ErrorKind.FAILED)
        try:
            async with meter.over_budget.scope():
                result = await runtime.execute(request, meter.on_event, env.authorize)
        except Interrupted:
            pass
        finally:
            usage = await meter.settle(result, input.iteration)
        return TaskOutput(
            summary=result.response_text,
            raw_log=result.raw_log,
            usage=usage,
            is_error=result.is_error,
            error_kind=result.error_kind,
            session_id=result.session_id,
            context=result.context,
            rejected=result.rejected,
        )


class _Meter:
    """Follows what one call spends, however it ends."""

    def __init__(self, backend: str, env: TaskEnv, request: TurnRequest) -> None:
        self.over_budget = Interrupt()
        self._backend, self._env, self._prompt = backend, env, request.prompt
        self._model = request.model or env.backend_config.model
        self._usage = Usage()
        self._streamed: list[str] = []
        self._cut_off: asyncio.TimerHandle | None = None

    async def on_event(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            self._streamed.append(event.text)
        if self._cut_off:
            self.over_budget.fire()
        if isinstance(event, Spent):
            event = Spent(await self._priced(self._latest(event.usage)))
            if not self._cut_off and not self._env.budget.covers(event.usage.cost_usd):
                # The request that passed the cap may be the last. Its answer is paid for.
                loop = asyncio.get_running_loop()
                self._cut_off = loop.call_later(_LAST_WORD_SECONDS, self.over_budget.fire)
        if self._env.on_event:
            await self._env.on_event(event)

    async def settle(self, result: BackendEventResult, iteration: int) -> Usage:
        if self._cut_off:
            self._cut_off.cancel()
        usage = self._latest(result.usage)
        if not result.rejected:  # a server does not bill what it refuses
            answer = "".join(self._streamed) if result.is_error else result.response_text
            usage = with_tokens(usage, self._prompt, answer)
        usage = await self._priced(usage)
        if self._env.budget.remaining_usd is not None:
            self._env.budget.remaining_usd -= usage.cost_usd or 0
        if self._env.ledger:
            self._env.ledger(Charge(self._backend, usage, iteration))
        return usage

    def _latest(self, usage: Usage | None) -> Usage:
        """An interrupted or failed agent may report nothing, after it has reported some."""
        if usage and (usage.total_tokens or not self._usage.total_tokens):
            self._usage = replace(usage, model=usage.model or self._usage.model)
        return self._usage

    async def _priced(self, usage: Usage) -> Usage:
        return await with_cost(usage, self._backend, self._model, self._env.settings)


def _tier_model(adapter: BackendAdapter, tier: Tier, settings: Settings | None) -> str | None:
    capabilities = adapter.capabilities
    if settings:
        return settings.tier_model(adapter.name, tier, capabilities)
    return {"cheap": capabilities.cheap_model, "strong": capabilities.strong_model}.get(tier)


def _finding(number: int, line: str) -> RepairTicket:
    ticket = RepairTicket(issue_id=f"review-{number}", kind="review", message=line.strip())
    place, *rest = (part.strip() for part in line.split(" | ", 2))
    if not rest:
        return ticket
    file, _, row = place.strip("`").partition(":")
    digits = re.match(r"\d{1,9}", row)
    return replace(
        ticket,
        message=rest[0],
        file=file or None,
        line=int(digits[0]) if digits else None,
        hint=rest[1] if rest[1:] else None,
    )
