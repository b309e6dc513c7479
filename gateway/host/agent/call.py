"""One call to an agent. The chat path and the public task API both come through here."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from backends.errors import own_error
from backends.sandbox import Sandbox
from backends.text import paragraphs
from backends.toolbox import SuppliedTool
from backends.types import (
    Access,
    Attachment,
    Authorize,
    BackendAdapter,
    BackendEventResult,
    Event,
    StreamCallback,
    TurnRequest,
    at_once,
)
from gateway.host.agent.assignment import Assignment, Background, Purpose
from gateway.host.agent.attachments import PLAIN_FILE
from gateway.host.agent.boundary import access_for_adapter, where_you_are
from gateway.host.agent.prompt_text import compose
from gateway.host.agent.runtime import AgentRuntime
from gateway.host.agent.spending import Account, CallMeter
from gateway.interrupt import Interrupted
from gateway.model.runner import Tier

if TYPE_CHECKING:
    from gateway.settings import Settings

_OVER_BUDGET = own_error("Stopped: the budget is used up. `!usage` shows what was spent.")


@dataclass(frozen=True, kw_only=True)
class Call:
    """All that one prompt to an agent is made from."""

    # What the agent reads.
    assignment: Assignment
    background: Background = field(default_factory=Background)
    system_prompt: str = ""
    may_attach: bool = False  # the answer goes to a chat, and can carry files

    # Who answers.
    session_id: str | None = None
    model: str = ""  # wins over `tier`
    tier: Tier = "default"

    # What the agent may touch.
    directory: Path
    access: Access
    uploads: Path | None = None
    may_read: Callable[[Path], bool] | None = None
    cloned_from: Path | None = None
    sandbox: Sandbox | None = None
    tools: tuple[SuppliedTool, ...] = ()
    withholds_web: bool = False  # as in `TurnRequest`

    # Who follows the call, and who decides its tool calls.
    on_event: StreamCallback | None = None
    authorize: Authorize | None = None
    until_checkpointed: Callable[[], Awaitable[None]] = at_once  # as in `TurnRequest`


async def make_call(runtime: AgentRuntime, call: Call, account: Account) -> BackendEventResult:
    """Prompt the agent, and charge the account however the call ends, even by cancellation.

    The result's `usage` is what was charged. It is None if the budget allowed no call at all.
    """
    if not account.budget.covers():
        return _OVER_BUDGET
    request = request_for(call, runtime.backend, account.settings)
    meter = CallMeter(account, request.prompt, request.model or runtime.config.model)

    async def on_event(event: Event) -> None:
        event = await meter.observe(event)
        if call.on_event:
            await call.on_event(event)

    result = _OVER_BUDGET  # unless the agent returns before the meter stops it
    try:
        with suppress(Interrupted):
            async with meter.over_budget.scope():
                result = await runtime.execute(request, on_event, call.authorize)
    finally:
        usage = await meter.settle(result, call.assignment.iteration)
    return replace(result, usage=usage)


def request_for(call: Call, adapter: BackendAdapter, settings: Settings | None) -> TurnRequest:
    assignment = call.assignment
    access = call.access
    if assignment.purpose.only_reads:
        access = access.within(Access.READ_ONLY)
    system_prompt = call.system_prompt
    runs_repository_code = False
    if call.sandbox and call.sandbox.is_closed:
        system_prompt = paragraphs(system_prompt, where_you_are(access))
        runs_repository_code = access is Access.AUTO
        access = access_for_adapter(access, adapter.capabilities)
    text = compose(
        assignment, call.background, system_prompt=system_prompt, may_attach=call.may_attach
    )
    attachments = assignment.attachments
    if not adapter.capabilities.images:
        # The adapter still gets every file, since it must let its agent read each of them.
        attachments = tuple(Attachment(attachment.path, PLAIN_FILE) for attachment in attachments)
    return TurnRequest(
        prompt=text.message,
        message=assignment.text,
        system_prompt=text.system_prompt,
        attachments=attachments,
        compact=assignment.purpose is Purpose.COMPACT,
        session_id=call.session_id,
        model=call.model or _model_of_tier(call.tier, adapter, settings),
        directory=call.directory,
        access=access,
        uploads=call.uploads,
        may_read=call.may_read,
        cloned_from=call.cloned_from,
        sandbox=call.sandbox,
        runs_repository_code=runs_repository_code,
        tools=call.tools,
        withholds_web=call.withholds_web,
        until_checkpointed=call.until_checkpointed,
    )


def _model_of_tier(tier: Tier, adapter: BackendAdapter, settings: Settings | None) -> str | None:
    """None leaves the choice to the backend."""
    if settings:
        return settings.tier_model(adapter.name, tier, adapter.capabilities)
    if tier == "cheap":
        return adapter.capabilities.cheap_model
    if tier == "strong":
        return adapter.capabilities.strong_model
    return None
