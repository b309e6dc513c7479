"""One ACP turn: updates become events, requests become questions, the end becomes a result."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from backends.answer import Answer
from backends.cli.acp.dialect import AcpDialect, offers_subagents
from backends.cli.acp.signals import (
    Activity,
    Failed,
    MessageEnded,
    Notice,
    RequestUsage,
    Signal,
    SubagentEnded,
    SubagentStarted,
)
from backends.cli.acp.subagents import AcpSubagents
from backends.cli.acp.tool_calls import content_text, merged, tool_state
from backends.cli.forms import fill_form
from backends.cli.live.protocol import PromptCallbacks
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import error_result
from backends.types import (
    Access,
    BackendEventResult,
    ContextFill,
    Decision,
    ErrorKind,
    PermissionOption,
    Question,
    Spent,
    TextDelta,
    ToolKind,
    ToolState,
    ToolStatus,
    Usage,
)

OUR_TOOLS = "mcp__threadhand__"
CANCELLED = {"outcome": {"outcome": "cancelled"}}
_BAD_ENDINGS = {
    "max_turn_requests": ("The agent reached its limit of steps.", ErrorKind.MAX_TURNS),
    "max_tokens": ("The agent ran out of room for its context or answer.", ErrorKind.FAILED),
    "refusal": ("The model declined to continue.", ErrorKind.FAILED),
    "cancelled": ("The turn was stopped.", ErrorKind.FAILED),
}


class AcpPrompt:
    def __init__(
        self,
        turn: PromptCallbacks,
        context: LaunchContext,
        dialect: AcpDialect,
        cancel: Callable[[], Awaitable[None]],
    ) -> None:
        self.log = turn.log
        self.usage: Usage | None = None  # the sum of its steps, where the agent reports them
        self.session_cost: float | None = None  # a running total
        self.fill: ContextFill | None = None
        self._turn, self._context, self._dialect, self._cancel = turn, context, dialect, cancel
        self._answer = Answer()
        self._message_id: object = None
        self._notice = ""
        self._counted: set[str] = set()  # model requests
        self._subagents = AcpSubagents(dialect)
        self._calls: dict[str, Json] = {}
        self._shown: dict[str, ToolState] = {}
        self._allowed: dict[str, ToolState] = {}
        self._waiting: set[asyncio.Task[Decision]] = set()
        self._idle = asyncio.Event()
        self._idle.set()
        self._steps = 0
        self._denied = self.stopped = False
        self.failure: BackendEventResult | None = None

    async def notified(self, method: str, params: Json) -> None:
        for signal in self._dialect.signals(method, params):
            await self._follow(signal)
        update = params["update"] if method == "session/update" else {}
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                await self._say(update)
            case "tool_call" | "tool_call_update":
                await self._check(await self._track(update))
            case "usage_update":
                self._measure(update)

    async def requested(self, method: str, params: Json) -> Json | None:
        """The reply, or None for a method that we do not serve."""
        if method == "session/request_permission":
            options, call = params["options"], params["toolCall"]
            if questions := self._dialect.questions(call):
                answers = await self._answers(questions)
                return _choose(options, None if self.stopped else bool(answers)) | answers
            return _choose(options, await self._permits(call))
        serve = {"elicitation/create": fill_form, **self._dialect.requests}.get(method)
        return await serve(params, self._consult) if serve else None

    async def settle(self) -> None:
        """A sub-agent that ends before the main agent's answer still wakes it for another."""
        if self._subagents.any_started and not self.stopped:
            await self._idle.wait()

    async def stop(self) -> None:
        """Withdraw what waits for a person, and deny whatever is asked from now on."""
        self.stopped = True
        self._idle.set()
        for task in self._waiting:
            task.cancel()
        await asyncio.gather(*self._waiting, return_exceptions=True)

    def result(self, stop_reason: str) -> BackendEventResult:
        if self.failure:
            return self.failure
        if self._denied and not self._answer.latest and not self.stopped:
            self._answer.add("I stopped there, because that action was denied.")
            return BackendEventResult(self._answer.text())
        text = self._answer.text()
        if self._context.request.compact and self._command_failed(text):
            return error_result(
                text or "The agent could not compact its session.", ErrorKind.FAILED
            )
        if ending := _BAD_ENDINGS.get(stop_reason):
            said = f"{text}\n\n{ending[0]}".strip()
            # Both would happen again for as long as the session holds this message.
            rejected = stop_reason == "refusal" or (stop_reason == "max_tokens" and not text)
            return BackendEventResult(said, None, True, ending[1], rejected=rejected)
        return BackendEventResult(text)

    def _command_failed(self, text: str) -> bool:
        """Agents tell of that in words, or in a call of their own, and then end well."""
        failed_call = any(call.status is ToolStatus.FAILED for call in self._shown.values())
        return failed_call or text.startswith("Failed to ")

    async def _follow(self, signal: Signal) -> None:
        match signal:
            case RequestUsage(usage, request_id):
                if not request_id or request_id not in self._counted:
                    self._counted.add(request_id)
                    self.usage = add_usage(self.usage, usage)
                    await self._turn.emit(Spent(self.usage))
            case Notice(text):
                self._notice = text
            case Failed(message, status):
                self.failure = self.failure or error_result(message, status=status)
            case MessageEnded():
                self._message_id = object()  # so that the next text starts a passage
            case Activity(is_idle=True):
                self._idle.set()
            case Activity():
                self._idle.clear()
            case SubagentStarted() | SubagentEnded():
                if call_id := self._subagents.hear(signal):
                    await self._track({"toolCallId": call_id})
            case _:
                await self._turn.emit(signal)

    def _measure(self, update: Json) -> None:
        if (update.get("cost") or {}).get("currency") == "USD":
            self.session_cost = float(update["cost"]["amount"])
        if update.get("used"):
            self.fill = ContextFill(update["used"], update.get("size") or 0)

    async def _say(self, update: Json) -> None:
        text = update["content"].get("text")
        if not text or not isinstance(text, str) or self._dialect.made_by(update):
            return
        if text == self._notice:
            self._notice = ""
            return
        if update.get("messageId") != self._message_id:
            self._message_id = update.get("messageId")
            self._answer.end_passage()
        if (update.get("_meta") or {}).get("reset"):  # the stream broke, and starts again
            self._answer.restart_passage()
        self._answer.add(text)
        await self._turn.emit(TextDelta(text))

    async def _track(self, update: Json) -> ToolState:
        key = str(update["toolCallId"])
        is_new = key not in self._calls
        self._calls[key] = merged(self._calls.get(key, {}), update)
        call = self._dialect.tool_call(self._calls[key])
        state = self._subagents.mark(tool_state(call), call)
        if is_new and not state.by_subagent:
            self._answer.end_passage()
            # Calls that overlap came from one reply of the model.
            self._steps += not any(map(_holds_up_the_model, self._shown.values()))
        if state != self._shown.get(key):
            self._shown[key] = state
            if not self._is_ours(state):
                await self._turn.emit(state)
        return state

    async def _check(self, state: ToolState) -> None:
        limit, access = self._context.config.max_turns, self._context.request.access
        unasked = state.status is ToolStatus.DONE and state.id not in self._allowed
        if self._steps > limit:
            await self._abort(f"The agent reached its limit of {limit} steps.", ErrorKind.MAX_TURNS)
        elif unasked and state.kind is ToolKind.EDIT and access is not Access.FULL:
            await self._abort(
                f"The agent changed {', '.join(state.paths) or 'a file'} without asking, so it "
                f"was stopped: AGENT_ACCESS={access} does not hold for it. Set the agent up to "
                "ask before it edits, or choose another backend.",
                ErrorKind.FAILED,
            )

    async def _abort(self, message: str, kind: ErrorKind) -> None:
        if not self.stopped:
            self.failure = error_result(message, kind)
            await self._cancel()

    async def _permits(self, update: Json) -> bool | None:
        """None once the turn has been stopped."""
        state = replace(await self._track(update), status=ToolStatus.RUNNING)
        call = self._calls[state.id]
        # Our own tools consult the host themselves, and some agents ask twice about one call.
        if self._is_ours(state) or self._allowed.get(state.id) == state:
            allowed = True
        elif not self._granted(state) or self._dialect.refuses(self._context, call):
            allowed = False
        elif call.get("kind") == "switch_mode":
            plan = (call.get("rawInput") or {}).get("plan") or content_text(call) or state.name
            allowed = (await self._consult(Question(str(plan), is_plan=True))).allowed
        else:
            allowed = (await self._consult(state)).allowed
        if not state.by_subagent:
            self._denied = not allowed
        if allowed:
            self._allowed[state.id] = state
        return None if self.stopped else allowed

    async def _answers(self, questions: Sequence[Question]) -> Json:
        """Empty if a question goes unanswered."""
        answers = {}
        for number, question in enumerate(questions):
            decision = await self._consult(question)
            if not decision.allowed:
                return {}
            answers[str(number)] = decision.text
        return {"answers": answers}

    def _is_ours(self, state: ToolState) -> bool:
        offered = self._context.config.mcp_tools and self._dialect.takes_our_tools
        return offered and str(self._calls[state.id].get("name")).startswith(OUR_TOOLS)

    def _granted(self, state: ToolState) -> bool:
        if (grant := self._context.grant) is None:
            return True
        if state.starts_subagent:
            return offers_subagents(self._context)
        return {
            ToolKind.READ: grant.files,
            ToolKind.FETCH: grant.fetch,
            ToolKind.SEARCH: grant.search,
        }.get(state.kind, False)

    async def _consult(self, subject: ToolState | Question) -> Decision:
        if not self.stopped:
            task = asyncio.ensure_future(self._turn.authorize(subject))
            self._waiting.add(task)
            task.add_done_callback(self._waiting.discard)
            try:
                await asyncio.wait([task])
            finally:
                task.cancel()  # the agent may withdraw its request
            if not task.cancelled():
                return task.result()
        return Decision(PermissionOption.DENY, "The turn was stopped.")


def _holds_up_the_model(call: ToolState) -> bool:
    """A sub-agent may work in the background, while the main agent takes further steps."""
    return call.status is ToolStatus.RUNNING and not (call.starts_subagent or call.by_subagent)


def _choose(options: list[Json], allowed: bool | None) -> Json:
    """By kind, and only ever "once": what an agent remembers, it no longer asks about."""
    kind = "allow_once" if allowed else "reject_once"
    ids = [option["optionId"] for option in options if option.get("kind") == kind]
    if allowed is None or not ids:
        return CANCELLED
    # Some agents file a switch to approving everything under this kind as well.
    once = min(ids, key=lambda each: "always" in str(each).lower())
    return {"outcome": {"outcome": "selected", "optionId": once}}


def add_usage(total: Usage | None, step: Usage) -> Usage:
    if total is None:
        return step
    costs = [cost for cost in (total.cost_usd, step.cost_usd) if cost is not None]
    return Usage(
        prompt_tokens=total.prompt_tokens + step.prompt_tokens,
        completion_tokens=total.completion_tokens + step.completion_tokens,
        cached_tokens=total.cached_tokens + step.cached_tokens,
        cost_usd=sum(costs) if costs else None,
        model=total.model or step.model,
    )
