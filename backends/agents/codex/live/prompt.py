"""Follows one call on Codex's app server, from its first turn to its result.

In this file a turn is Codex's own, and one call can span several. The main model may end its turn
while a sub-agent still works or a question is still open, and Codex does not wake it for the
outcome. So we do, with another turn.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto

from backends.agents.codex.errors import failure_result
from backends.agents.codex.live.backlog import Backlog
from backends.agents.codex.live.client import AppServerClient
from backends.agents.codex.live.questions import OpenQuestions, PeoplesReply
from backends.agents.codex.live.subagents import SubagentThread, SubagentThreads, reports_end_of
from backends.agents.codex.live.tool_calls import CodexToolCalls
from backends.agents.codex.live.turns import CodexTurns
from backends.agents.codex.live.usage import TokenTally
from backends.agents.codex.mentions import without_mentions
from backends.answer import compose_answer
from backends.cli.denial_reasons import explain_denial
from backends.cli.live.protocol import PromptCallbacks
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import BAD_JSON_ERRORS, CallError
from backends.types import (
    BackendEventResult,
    ContextFill,
    Decision,
    ErrorKind,
    Note,
    Question,
    Retrying,
    Spent,
    TextDelta,
    ToolState,
    ToolStatus,
)

_ITEMS_WITHOUT_EFFECT = ("userMessage", "reasoning", "contextCompaction")
_UNANSWERED = "The question was not answered, so the message above is all."


class _Ending(Enum):
    """What can cut a call short."""

    STOP_REQUESTED = auto()
    PROCESS_ENDED = auto()


async def text_input(text: str, context: LaunchContext) -> Json:
    return {"type": "text", "text": await asyncio.to_thread(without_mentions, text, context)}


class CodexPrompt:
    """One call. All that happens in it enters one inbox, which `follow` works through in order."""

    def __init__(
        self,
        client: AppServerClient,
        main_thread_id: str,
        callbacks: PromptCallbacks,
        tokens: TokenTally,
    ) -> None:
        self.first_turn_id: str | None = None
        self.model_has_acted = False  # it has said or done something
        self._client = client
        self._main_thread_id = main_thread_id
        self._callbacks = callbacks
        self._tokens = tokens
        self._inbox: asyncio.Queue[Json | PeoplesReply | _Ending] = asyncio.Queue()
        self._turns = CodexTurns(client)
        self._subagents = SubagentThreads(main_thread_id)
        telling_reasons = replace(callbacks, authorize=self._authorize)
        self._tool_calls = CodexToolCalls(telling_reasons, self._subagents)
        self._questions = OpenQuestions(callbacks.authorize, on_reply=self._inbox.put_nowait)
        self._backlog = Backlog()
        self._main_is_working = True
        self._passages: list[str] = []  # the main model's messages
        self._answered_early = False
        self._failure: BackendEventResult | None = None
        self._context_fill: ContextFill | None = None

    def receive(self, message: Json, line: bytes) -> None:
        if not message["method"].lower().endswith("delta"):
            self._callbacks.log(line)
        self._inbox.put_nowait(message)

    def stop(self) -> None:
        self._inbox.put_nowait(_Ending.STOP_REQUESTED)

    def process_ended(self) -> None:
        self._inbox.put_nowait(_Ending.PROCESS_ENDED)

    async def follow(self) -> BackendEventResult:
        """Handles what arrives until the call is over. Codex must have been given its work."""
        try:
            while not self._is_over():
                if self._is_idle():
                    await self._keep_going()
                await self._handle(await self._inbox.get())
        finally:
            await self._questions.withdraw()
        if self._turns.stopping:
            await self._client.end_commands_of(self._subagents.ids_that_worked())
        return self._result()

    def _is_idle(self) -> bool:
        return not self._main_is_working and not self._subagents.any_working()

    def _is_over(self) -> bool:
        if not self._is_idle():
            return False
        if self._turns.stopping:
            return True
        return self._backlog.is_empty() and not self._questions.any_open()

    async def _keep_going(self) -> None:
        """While nothing works: wakes the main model for its backlog, or shows its answer early."""
        if not self._backlog.is_empty():
            context = self._callbacks.context
            inputs = [await text_input(text, context) for text in self._backlog.take()]
            params = {"threadId": self._main_thread_id, "input": inputs}
            await self._client.request("turn/start", params)
            self._main_is_working = True
        elif answer := compose_answer(self._passages):
            # People may need the model's answer to reply to its question, and may take hours.
            self._passages.clear()
            self._answered_early = True
            await self._callbacks.emit(Note(answer))

    def _result(self) -> BackendEventResult:
        answer = compose_answer(self._passages)
        if not answer and self._answered_early:
            answer = _UNANSWERED
        result = self._failure or BackendEventResult(answer)
        return replace(result, usage=self._tokens.settle(), context=self._context_fill)

    async def _handle(self, arrival: Json | PeoplesReply | _Ending) -> None:
        match arrival:
            case _Ending.PROCESS_ENDED:
                raise ConnectionError("the process ended")
            case _Ending.STOP_REQUESTED:
                await self._turns.stop_all()
            case PeoplesReply():
                await self._on_reply(arrival)
            case {"id": _, "params": _}:
                self._on_request(arrival)
            case {"method": method, "params": params}:
                with suppress(*BAD_JSON_ERRORS):
                    await self._on_notification(method, params)

    async def _on_reply(self, reply: PeoplesReply) -> None:
        """Steers the reply into the main model's turn, or else keeps it for the next one."""
        self._questions.note_reply_handled()
        if self._turns.stopping:
            return
        if not await self._steer(reply.text) and reply.has_answers:
            self._backlog.add_text(reply.text)

    async def _authorize(self, subject: ToolState | Question) -> Decision:
        """Asks, and sends the model any reason for a denial. Codex's refusal cannot carry one."""
        decision = await self._callbacks.authorize(subject)
        if decision.has_reason and not self._turns.stopping:
            text = explain_denial(subject, decision)
            if not await self._steer(text):
                self._backlog.add_text(text)
        return decision

    async def _steer(self, text: str) -> bool:
        """Adds a message to the main model's running turn. False if it has none."""
        if turn_id := self._turns.running_on(self._main_thread_id):
            inputs = [await text_input(text, self._callbacks.context)]
            params = {"threadId": self._main_thread_id, "expectedTurnId": turn_id, "input": inputs}
            with suppress(CallError):  # its turn has just ended
                await self._client.request("turn/steer", params)
                return True
        return False

    def _on_request(self, request: Json) -> None:
        turn_id = request["params"].get("turnId")
        if turn_id is None or self._turns.includes(turn_id):
            self._client.respond_when_ready(self._tool_calls.respond(request))
        else:  # left over from an earlier call
            self._client.refuse(request)

    async def _on_notification(self, method: str, params: Json) -> None:
        thread_id = params["threadId"]
        match method:
            case "turn/started":
                await self._on_turn_started(thread_id, params["turn"]["id"])
            case "turn/completed" if self._turns.includes(params["turn"]["id"]):
                await self._on_turn_ended(thread_id, params["turn"])
            case "thread/closed" if self._subagents.get(thread_id).is_working:
                await self._on_turn_ended(thread_id, {"status": "interrupted"})
            case _ if not self._turns.includes(params.get("turnId")):
                pass  # left over from an earlier call
            case "item/agentMessage/delta" if thread_id == self._main_thread_id:
                await self._callbacks.emit(TextDelta(params["delta"]))
            case "item/started" | "item/completed":
                await self._on_item(thread_id, params["item"], completed=method == "item/completed")
            case "thread/tokenUsage/updated":
                await self._on_token_report(thread_id, params["tokenUsage"])
            case "error" if params["willRetry"]:
                failure = failure_result(params["error"])
                kind = failure.error_kind or ErrorKind.FAILED
                await self._callbacks.emit(Retrying(kind, failure.response_text))

    async def _on_turn_started(self, thread_id: str, turn_id: str) -> None:
        self._turns.note_start(thread_id, turn_id)
        if thread_id == self._main_thread_id:
            self._main_is_working = True
            self.first_turn_id = self.first_turn_id or turn_id
        else:
            agent = self._subagents.get(thread_id)
            agent.begin_task()
            await self._callbacks.emit(agent.tool_state())
        if self._turns.stopping:
            await self._turns.interrupt(thread_id, turn_id)

    async def _on_turn_ended(self, thread_id: str, turn: Json) -> None:
        self._turns.note_end(thread_id)
        status = turn["status"]
        if thread_id == self._main_thread_id:
            self._main_is_working = False
            if status != "completed":
                error = turn.get("error") or {"message": f"The turn was {status}."}
                self._failure = failure_result(error)
                await self._turns.stop_all()
        else:
            agent = self._subagents.get(thread_id)
            agent.status = ToolStatus.DONE if status == "completed" else ToolStatus.FAILED
            if status != "interrupted":
                self._note_subagent_report(agent)
            await self._callbacks.emit(agent.tool_state())

    async def _on_token_report(self, thread_id: str, report: Json) -> None:
        is_new = self._tokens.add(thread_id, report)
        if thread_id == self._main_thread_id:
            limit = report.get("modelContextWindow") or 0
            self._context_fill = ContextFill(report["last"]["totalTokens"], limit)
            if is_new:  # Codex reports its tokens at the end of each step
                self._backlog.note_finished_step()
        if is_new:
            await self._callbacks.emit(Spent(self._tokens.so_far()))

    async def _on_item(self, thread_id: str, item: Json, *, completed: bool) -> None:
        if item["type"] not in _ITEMS_WITHOUT_EFFECT:
            self.model_has_acted = True
        match item["type"]:
            case "agentMessage" | "plan" if item.get("delivery") == "async":
                if completed:
                    await self._on_message_for_people(item)
            case "agentMessage" | "plan":
                await self._on_model_message(thread_id, item, completed=completed)
            case "subAgentActivity" | "collabAgentToolCall":
                await self._on_subagent_item(thread_id, item)
            case "userMessage":
                # After a question, this may be people's reply, which `_on_reply` has steered in.
                if completed and thread_id == self._main_thread_id and self._questions.any_asked():
                    self._backlog.note_steered_message()
            case _:
                if state := self._tool_calls.track(thread_id, item, completed=completed):
                    await self._callbacks.emit(state)

    async def _on_message_for_people(self, item: Json) -> None:
        """Passes on a note or some questions, which the model sends while it goes on working."""
        if questions := item.get("questions"):
            self._questions.ask(questions)
        else:
            await self._callbacks.emit(Note(item["text"]))

    async def _on_model_message(self, thread_id: str, item: Json, *, completed: bool) -> None:
        if thread_id != self._main_thread_id:
            self._subagents.get(thread_id).last_message = item["text"]
        elif completed:
            self._passages.append(item["text"])
        elif self._passages:  # another one is about to be streamed
            await self._callbacks.emit(TextDelta("\n\n"))

    async def _on_subagent_item(self, sender_id: str, item: Json) -> None:
        for agent in self._subagents.update_from(item, sender_id):
            if not agent.is_working:
                continue
            # Word that it has ended can reach its parent before its own turn is seen to end.
            if reports_end_of(item, agent.id):
                self._note_subagent_report(agent)
            await self._callbacks.emit(agent.tool_state())

    def _note_subagent_report(self, agent: SubagentThread) -> None:
        """Sees to it that a sub-agent's result is read, even if its parent's turn has ended."""
        if agent.has_reported:
            return
        agent.has_reported = True
        if agent.parent_id == self._main_thread_id:
            self._backlog.note_subagent_result()
        elif self._turns.running_on(agent.parent_id) is None and agent.last_message:
            # Its parent is a sub-agent that has ended, so the main model is told instead.
            self._backlog.add_text(f"The sub-agent for {agent.task} reports:\n{agent.last_message}")
