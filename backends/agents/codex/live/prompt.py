"""One of our turns on Codex's app server.

It can span several of Codex's. The main model may end its turn while a sub-agent still works or
a question is still open, and Codex does not wake it for the result. So we do.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from backends.agents.codex import records as wire
from backends.agents.codex.errors import explain
from backends.agents.codex.live.subagents import Subagent, Subagents
from backends.agents.codex.live.tool_calls import Calls, refuse
from backends.agents.codex.live.usage import Meter
from backends.agents.codex.mentions import without_mentions
from backends.answer import compose_answer
from backends.cli.live.protocol import PromptCallbacks
from backends.cli.records import Json
from backends.errors import BAD_JSON_ERRORS, CallError
from backends.process.tasks import cancel_and_wait
from backends.types import (
    BackendEventResult,
    ContextFill,
    ErrorKind,
    Note,
    Question,
    Retrying,
    Spent,
    TextDelta,
    ToolStatus,
)

if TYPE_CHECKING:
    from backends.agents.codex.live.server import AppServer

_ITEMS_WITHOUT_EFFECT = ("userMessage", "reasoning", "contextCompaction")
_UNANSWERED = "The question was not answered, so the message above is all."


@dataclass(frozen=True)
class _Replies:
    """What people said to the questions of one message."""

    text: str
    any_answered: bool


class _Stop:
    pass


class _ProcessEnded:
    pass


class CodexPrompt:
    def __init__(
        self, server: AppServer, thread_id: str, turn: PromptCallbacks, model: str | None
    ) -> None:
        self._server, self._thread_id, self._turn = server, thread_id, turn
        self._inbox: asyncio.Queue[Json | _Replies | _Stop | _ProcessEnded] = asyncio.Queue()
        self._subagents = Subagents(thread_id)
        self._calls = Calls(turn, self._subagents.task_of)
        self._meter = Meter(model, server.link.share)
        self._turn_ids: set[str] = set()  # Codex's turns, on any thread, that are part of this one
        self._running: dict[str, str] = {}  # by thread, the turn that it is in
        self._main_is_working = True
        self._stopping = False
        self._failure: BackendEventResult | None = None
        self._passages: list[str] = []
        self._answered_early = False
        self._context: ContextFill | None = None
        self._askers: list[asyncio.Task[None]] = []
        self._open_questions = 0
        self._undelivered: list[str] = []  # for the main model, when it is woken
        # How many more steps the main model must finish to have seen all that Codex holds for it.
        self._steps_to_catch_up = 0
        self.first_turn_id: str | None = None
        self.acted = False  # the model has said or done something

    def receive(self, record: Json, line: bytes) -> None:
        if not record["method"].lower().endswith("delta"):
            self._turn.log(line)
        self._inbox.put_nowait(record)

    def stop(self) -> None:
        self._inbox.put_nowait(_Stop())

    def process_ended(self) -> None:
        self._inbox.put_nowait(_ProcessEnded())

    def text_input(self, text: str) -> Json:
        return {"type": "text", "text": without_mentions(text, self._turn.context)}

    async def follow(self) -> BackendEventResult:
        """Once Codex has been given its work, follow that to the end."""
        try:
            while await self._has_more():
                await self._handle(await self._inbox.get())
        finally:
            await cancel_and_wait(*self._askers)
        if self._stopping:
            await self._server.end_processes(self._subagents.involved())
        answer = compose_answer(self._passages) or (_UNANSWERED if self._answered_early else "")
        result = self._failure or BackendEventResult(answer)
        return replace(result, usage=self._meter.settle(), context=self._context)

    async def _has_more(self) -> bool:
        if self._main_is_working or self._subagents.working() or await self._wake():
            return True
        if self._stopping or not self._open_questions:
            return False
        # People may need the model's answer to reply to its question, and may take hours.
        if answer := compose_answer(self._passages):
            self._passages.clear()
            self._answered_early = True
            await self._turn.emit(Note(answer))
        return True

    async def _wake(self) -> bool:
        """Start another turn of the main model, if there is something that it has not seen."""
        if self._stopping or not (self._undelivered or self._steps_to_catch_up):
            return False
        # With no input, it is given the sub-agents' results that Codex has kept for it.
        inputs = [self.text_input(text) for text in self._undelivered]
        self._undelivered, self._steps_to_catch_up = [], 0
        await self._server.call("turn/start", {"threadId": self._thread_id, "input": inputs})
        self._main_is_working = True
        return True

    async def _handle(self, message: Json | _Replies | _Stop | _ProcessEnded) -> None:
        match message:
            case _ProcessEnded():
                raise ConnectionError("the process ended")
            case _Stop():
                await self._stop_everything()
            case _Replies():
                await self._deliver(message)
            case {"id": _, "params": params}:
                if params.get("turnId") in (None, *self._turn_ids):
                    self._server.channel.answer(self._calls.respond(message))
                else:
                    self._server.channel.send(refuse(message))
            case {"method": method, "params": params}:
                with suppress(*BAD_JSON_ERRORS):
                    await self._notice(method, params)

    async def _notice(self, method: str, params: Json) -> None:
        thread_id = params["threadId"]
        is_main = thread_id == self._thread_id
        match method:
            case "turn/started":
                await self._turn_started(thread_id, params["turn"]["id"])
            case "turn/completed" if params["turn"]["id"] in self._turn_ids:
                await self._turn_ended(thread_id, params["turn"])
            case "thread/closed" if self._subagents.get(thread_id) in self._subagents.working():
                await self._turn_ended(thread_id, {"status": "interrupted"})
            case _ if params.get("turnId") not in self._turn_ids:
                pass  # left over from an earlier turn
            case "item/agentMessage/delta" if is_main:
                await self._turn.emit(TextDelta(params["delta"]))
            case "item/started" | "item/completed":
                await self._item(thread_id, params["item"], method == "item/completed")
            case "thread/tokenUsage/updated":
                await self._count(thread_id, params["tokenUsage"])
            case "error" if params["willRetry"]:
                failed = explain(params["error"])
                kind = failed.error_kind or ErrorKind.FAILED
                await self._turn.emit(Retrying(kind, failed.response_text))

    async def _turn_started(self, thread_id: str, turn_id: str) -> None:
        self._turn_ids.add(turn_id)
        self._running[thread_id] = turn_id
        if thread_id == self._thread_id:
            self._main_is_working = True
            self.first_turn_id = self.first_turn_id or turn_id
        else:
            agent = self._subagents.get(thread_id)
            agent.status, agent.last_words, agent.reported = ToolStatus.RUNNING, "", False
            await self._turn.emit(agent.state())
        if self._stopping:
            await self._interrupt(thread_id, turn_id)

    async def _turn_ended(self, thread_id: str, ended: Json) -> None:
        self._running.pop(thread_id, None)
        status = ended["status"]
        if thread_id == self._thread_id:
            self._main_is_working = False
            if status != "completed":
                self._failure = explain(
                    ended.get("error") or {"message": f"The turn was {status}."}
                )
                await self._stop_everything()
            return
        agent = self._subagents.get(thread_id)
        agent.status = ToolStatus.DONE if status == "completed" else ToolStatus.FAILED
        if status != "interrupted":
            self._expect_report(agent)
        await self._turn.emit(agent.state())

    def _expect_report(self, agent: Subagent) -> None:
        """Codex sends a sub-agent's result to its parent, who may have ended by then."""
        if agent.reported:
            return
        agent.reported = True
        if agent.parent == self._thread_id:
            self._steps_to_catch_up = 2  # the step under way began without the result
        elif agent.parent not in self._running and agent.last_words:
            self._undelivered.append(f"The sub-agent for {agent.task} reports:\n{agent.last_words}")

    async def _count(self, thread_id: str, token_usage: Json) -> None:
        is_new = self._meter.count(thread_id, token_usage)
        if thread_id == self._thread_id:
            limit = token_usage.get("modelContextWindow") or 0
            self._context = ContextFill(token_usage["last"]["totalTokens"], limit)
            if is_new:  # Codex reports its tokens at the end of each step
                self._steps_to_catch_up = max(0, self._steps_to_catch_up - 1)
        if is_new:
            await self._turn.emit(Spent(self._meter.so_far()))

    async def _item(self, thread_id: str, item: Json, completed: bool) -> None:
        self.acted |= item["type"] not in _ITEMS_WITHOUT_EFFECT
        match item["type"]:
            case "agentMessage" | "plan":
                await self._message(thread_id, item, completed)
            case "subAgentActivity" | "collabAgentToolCall":
                await self._subagent_item(thread_id, item)
            case "userMessage" if completed and thread_id == self._thread_id and self._askers:
                # A reply that was steered in as the turn ended is only stored.
                self._steps_to_catch_up = max(1, self._steps_to_catch_up)
            case _ if state := self._calls.track(thread_id, item, completed):
                await self._turn.emit(state)

    async def _subagent_item(self, thread_id: str, item: Json) -> None:
        for agent in self._subagents.learn(thread_id, item):
            # Word that it has ended can reach its parent before its own turn is seen to end.
            said = (item.get("agentsStates") or {}).get(agent.id, {}).get("status")
            has_ended = item.get("kind") == "completed" or said in wire.ENDED_SUBAGENT
            if agent.status is ToolStatus.RUNNING:
                if has_ended:
                    self._expect_report(agent)
                await self._turn.emit(agent.state())

    async def _message(self, thread_id: str, item: Json, completed: bool) -> None:
        if item.get("delivery") == "async":
            if completed:
                await self._message_for_people(item)
        elif thread_id != self._thread_id:
            self._subagents.get(thread_id).last_words = item["text"]
        elif completed:
            self._passages.append(item["text"])
        elif self._passages:
            await self._turn.emit(TextDelta("\n\n"))

    async def _message_for_people(self, item: Json) -> None:
        """The model goes on working meanwhile."""
        if not item.get("questions"):
            await self._turn.emit(Note(item["text"]))
            return
        questions = [
            Question(each["title"], tuple(each.get("options") or ())) for each in item["questions"]
        ]
        self._open_questions += 1
        self._askers.append(asyncio.create_task(self._ask(questions)))

    async def _ask(self, questions: list[Question]) -> None:
        replies: list[str] = []
        any_answered = False
        for question in questions:
            decision = await self._turn.authorize(question)
            if not decision.allowed:
                replies.append(f"You asked: {question.text}\nIt was not answered. {decision.text}")
                break
            replies.append(f"You asked: {question.text}\nThe answer: {decision.text}")
            any_answered = True
        self._inbox.put_nowait(_Replies("\n\n".join(replies), any_answered))

    async def _deliver(self, replies: _Replies) -> None:
        self._open_questions -= 1
        if self._stopping:
            return
        if turn_id := self._running.get(self._thread_id):
            inputs = [self.text_input(replies.text)]
            params = {"threadId": self._thread_id, "expectedTurnId": turn_id, "input": inputs}
            with suppress(CallError):  # its turn has just ended
                await self._server.call("turn/steer", params)
                return
        if replies.any_answered:
            self._undelivered.append(replies.text)

    async def _stop_everything(self) -> None:
        if not self._stopping:
            self._stopping = True
            await asyncio.gather(*(self._interrupt(*each) for each in self._running.items()))

    async def _interrupt(self, thread_id: str, turn_id: str) -> None:
        with suppress(CallError):  # it has just finished
            await self._server.call("turn/interrupt", {"threadId": thread_id, "turnId": turn_id})
