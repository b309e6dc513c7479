"""One prompt to an ACP agent, from its first update to its result."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from backends.answer import Answer
from backends.cli.acp.dialect import AcpDialect
from backends.cli.acp.permissions import REQUEST_PERMISSION, PromptPermissions
from backends.cli.acp.signals import (
    Activity,
    Failed,
    MessageEnded,
    RequestUsage,
    ServerToolStarted,
    Signal,
    SubagentEnded,
    SubagentStarted,
    TextToSkip,
)
from backends.cli.acp.tracker import ToolCallTracker
from backends.cli.denial_reasons import UnheardReasons
from backends.cli.forms import fill_form
from backends.cli.live.protocol import PromptCallbacks
from backends.cli.records import Json
from backends.errors import error_result
from backends.types import (
    Access,
    BackendEventResult,
    ContextFill,
    ErrorKind,
    Spent,
    TextDelta,
    ToolKind,
    ToolState,
    ToolStatus,
    Usage,
)
from backends.usage import total_usage

# What people are told, for each of the protocol's stop reasons that is a failure.
_BAD_ENDINGS = {
    "max_turn_requests": "The agent reached its limit of steps.",
    "max_tokens": "The agent ran out of room for its context or answer.",
    "refusal": "The model declined to continue.",
    "cancelled": "The turn was stopped.",
}


class AcpPrompt:
    """Turns the agent's notifications into events, answers its requests, and gives the result."""

    def __init__(
        self,
        callbacks: PromptCallbacks,
        dialect: AcpDialect,
        send_cancel: Callable[[], Awaitable[None]],
    ) -> None:
        self.failure: BackendEventResult | None = None  # if set, it replaces the agent's own reply
        self.signalled_usage: Usage | None = None  # the sum of the `RequestUsage` signals
        self.session_cost: float | None = None  # the session's running total, in dollars
        self.context_fill: ContextFill | None = None

        self._callbacks = callbacks
        self._context = callbacks.context
        self._dialect = dialect
        self._send_cancel = send_cancel
        self._answer = Answer()
        self._tool_calls = ToolCallTracker(callbacks, dialect, self._answer.end_passage)
        self._reasons = UnheardReasons(callbacks.authorize)
        keeping_reasons = replace(callbacks, authorize=self._reasons.authorize)
        self._permissions = PromptPermissions(keeping_reasons, dialect, self._tool_calls)
        self._message_id: object = None  # of the message that the model is writing
        self._text_to_skip = ""
        self._counted_requests: set[str] = set()
        self._idle = asyncio.Event()
        self._idle.set()

    @property
    def is_stopped(self) -> bool:
        return self._permissions.is_stopped

    def log(self, line: bytes) -> None:
        self._callbacks.log(line)

    async def on_notification(self, method: str, params: Json) -> None:
        for signal in self._dialect.signals(method, params):
            await self._on_signal(signal)
        if method != "session/update":
            return
        update = params["update"]
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                await self._on_text(update)
            case "tool_call" | "tool_call_update":
                state = await self._tool_calls.track(update)
                await self._enforce_limits(state)
            case "usage_update":
                self._on_usage_update(update)

    async def on_request(self, method: str, params: Json) -> Json | None:
        """The reply, or None for a method that we do not serve."""
        if method == REQUEST_PERMISSION:
            return await self._permissions.reply_to(params)
        if method == self._dialect.door_method:
            door = self._context.door
            return {"url": door.url, "headers": door.headers} if door else {}
        handlers = {"elicitation/create": fill_form, **self._dialect.requests}
        if handler := handlers.get(method):
            return await handler(params, self._permissions.consult)
        return None

    async def wait_for_subagents(self) -> None:
        """Waits until the agent is idle, since a sub-agent's end makes it answer once more."""
        if self._tool_calls.subagents.any_started and not self.is_stopped:
            await self._idle.wait()

    def follow_up(self, stop_reason: str) -> str:
        """The text of one more prompt, with people's reasons for their denials. Empty if none.

        ACP's reply to a request for permission has no field for a reason.
        """
        if self.is_stopped or self.failure or stop_reason not in ("end_turn", "cancelled"):
            return ""
        if text := self._reasons.take():
            self._answer.end_passage()
        return text

    async def cancel(self) -> None:
        """Tells the agent to stop, and only then denies its open requests."""
        self._permissions.deny_from_now_on()
        await self._send_cancel()
        await self.stop()

    async def stop(self) -> None:
        """Withdraws what waits for a person, and denies whatever is asked from now on."""
        self._permissions.deny_from_now_on()
        self._idle.set()
        await self._permissions.withdraw_requests()

    def result(self, stop_reason: str) -> BackendEventResult:
        if self.failure:
            return self.failure
        # Some agents end without a word after a denial.
        if self._permissions.last_was_denied and not self._answer.latest and not self.is_stopped:
            self._answer.add("I stopped there, because that action was denied.")
            return BackendEventResult(self._answer.text())
        text = self._answer.text()
        if self._context.request.compact and self._compacting_failed(text):
            problem = text or "The agent could not compact its session."
            return error_result(problem, ErrorKind.FAILED)
        if stop_reason in _BAD_ENDINGS:
            return _bad_ending(stop_reason, text)
        return BackendEventResult(text)

    def _compacting_failed(self, text: str) -> bool:
        """Whether compacting failed. Agents say so only in text, or with a failed tool call."""
        return self._tool_calls.any_failed or text.startswith("Failed to ")

    async def _on_signal(self, signal: Signal) -> None:
        match signal:
            case RequestUsage():
                await self._count(signal)
            case TextToSkip(text):
                self._text_to_skip = text
            case Failed(message, status):
                if self.failure is None:
                    self.failure = error_result(message, status=status)
            case MessageEnded():
                self._message_id = object()  # equal to no id, so the next text starts a passage
            case Activity(is_idle=True):
                self._idle.set()
            case Activity():
                self._idle.clear()
            case ServerToolStarted():
                self._tool_calls.note_server_tool(signal)
            case SubagentStarted() | SubagentEnded():
                await self._tool_calls.track_subagent(signal)
            case event:
                await self._callbacks.emit(event)

    async def _count(self, request: RequestUsage) -> None:
        if request.request_id and request.request_id in self._counted_requests:
            return
        self._counted_requests.add(request.request_id)
        self.signalled_usage = total_usage([self.signalled_usage or Usage(), request.usage])
        await self._callbacks.emit(Spent(self.signalled_usage))

    def _on_usage_update(self, update: Json) -> None:
        cost = update.get("cost") or {}
        if cost.get("currency") == "USD":
            self.session_cost = float(cost["amount"])
        if update.get("used"):
            self.context_fill = ContextFill(update["used"], update.get("size") or 0)

    async def _on_text(self, update: Json) -> None:
        text = update["content"].get("text")
        if not text or not isinstance(text, str):
            return
        if self._dialect.made_by(update):
            return  # a sub-agent's text is not for people
        if text == self._text_to_skip:
            self._text_to_skip = ""
            return
        if update.get("messageId") != self._message_id:
            self._message_id = update.get("messageId")
            self._answer.end_passage()
        meta = update.get("_meta") or {}
        if meta.get("reset"):  # the stream broke, and starts again
            self._answer.restart_passage()
        self._answer.add(text)
        await self._callbacks.emit(TextDelta(text))

    async def _enforce_limits(self, state: ToolState) -> None:
        """Stops an agent that takes too many steps, or that edits where it had to ask first."""
        max_steps = self._context.config.max_turns
        access = self._context.request.access
        if self._tool_calls.steps > max_steps:
            problem = f"The agent reached its limit of {max_steps} steps."
            await self._abort(problem, ErrorKind.MAX_TURNS)
        elif access is not Access.FULL and self._is_unasked_edit(state):
            problem = (
                f"The agent changed {', '.join(state.paths) or 'a file'} without asking, so it "
                f"was stopped: AGENT_ACCESS={access} does not hold for it. Set the agent up to "
                "ask before it edits, or choose another backend."
            )
            await self._abort(problem, ErrorKind.FAILED)

    def _is_unasked_edit(self, state: ToolState) -> bool:
        is_finished_edit = state.kind is ToolKind.EDIT and state.status is ToolStatus.DONE
        return is_finished_edit and not self._permissions.has_allowed(state.id)

    async def _abort(self, problem: str, kind: ErrorKind) -> None:
        if not self.is_stopped:
            self.failure = error_result(problem, kind)
            await self.cancel()


def _bad_ending(stop_reason: str, text: str) -> BackendEventResult:
    kind = ErrorKind.MAX_TURNS if stop_reason == "max_turn_requests" else ErrorKind.FAILED
    # Either of these would happen again for as long as the session holds this message.
    rejected = stop_reason == "refusal" or (stop_reason == "max_tokens" and not text)
    return BackendEventResult(
        f"{text}\n\n{_BAD_ENDINGS[stop_reason]}".strip(),
        is_error=True,
        error_kind=kind,
        rejected=rejected,
    )
