"""One turn: ask the model, run its calls, and repeat until it answers."""

from __future__ import annotations

import asyncio
import uuid
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from backends.answer import Answer, without_thinking
from backends.direct import compaction
from backends.direct.client import ModelClient
from backends.direct.history import Entry, History, User
from backends.direct.http_errors import DirectCallError
from backends.direct.model import ModelReply, Query, StopReason
from backends.direct.prompt import system_prompt, user_message
from backends.direct.replies import ReplyFetcher
from backends.process.tasks import uninterrupted
from backends.text import clip
from backends.tools.calls import ToolCall, ToolResult
from backends.tools.executor import ToolExecutor
from backends.types import (
    Authorize,
    BackendAdapterConfig,
    BackendEventResult,
    ContextFill,
    ErrorKind,
    StreamCallback,
    TurnRequest,
)

PARALLEL_READS = 8
CUT_OFF_NOTE = "*The answer was cut off at the model's output limit. Ask it to continue.*"
CONTEXT_FULL_NOTE = "*The answer was cut off because the model's context is full.*"


class AgentLoop:
    def __init__(
        self,
        caller: ModelClient,
        config: BackendAdapterConfig,
        history: History,
        on_event: StreamCallback,
    ) -> None:
        self._config = config
        self._history = history
        self._on_event = on_event
        self._log = caller.log
        self._conversation = ReplyFetcher(caller, history, config.context_tokens, on_event)

    async def run(
        self, request: TurnRequest, model_name: str, authorize: Authorize
    ) -> BackendEventResult:
        """Raises `DirectCallError` if there is no answer."""
        history, config = self._history, self._config
        history.settle()
        if not request.compact:
            history.append(await user_message(request, self._on_event))
        attached = [a for e in history.entries if isinstance(e, User) for a in e.attachments]
        request = replace(request, attachments=tuple(attached))
        executor = ToolExecutor(config, request, self._on_event, authorize)
        query = Query(
            model=model_name,
            effort=request.effort or config.effort,
            system=await system_prompt(request, config, authorize),
            entries=(),
            tools=executor.tools,
            cache_key=history.id,
        )
        if request.compact:
            await self._conversation.compact(query)
            text = ""
        else:
            text = await self._work_until_answered(query, executor)
        fill = ContextFill(compaction.size(query.system, history.entries), config.context_tokens)
        return BackendEventResult(text, history.id, context=fill)

    async def _work_until_answered(self, query: Query, executor: ToolExecutor) -> str:
        history, answer = self._history, Answer()
        for _ in range(self._config.max_turns):
            reply = await self._conversation.next_reply(query)
            reply = _with_unique_ids(reply, history.entries)
            message = reply.message
            if message.calls or message.text.strip():  # servers reject an empty one later
                history.append(message)
            answer.add(message.text)
            if not message.calls:
                return _marked_if_cut_off(answer, reply.stop)
            answer.end_passage()
            await self._run_calls(executor, reply)
        raise DirectCallError(
            ErrorKind.MAX_TURNS,
            f"Stopped after {self._config.max_turns} steps, the limit set by BACKEND_MAX_TURNS.",
        )

    async def _run_calls(self, executor: ToolExecutor, reply: ModelReply) -> None:
        """Neighbouring reads run together. Changes and commands keep the model's order."""
        calls = reply.message.calls
        if reply.stop is not StopReason.FINISHED:
            *whole, last = calls
            text = "Not run: a length limit cut this call off. Do the work in smaller pieces."
            calls = tuple(whole)
            self._history.append(ToolResult(last.id, text, failed=True))
        for only_reads, group in groupby(calls, executor.only_reads):
            waiting = deque(group)
            workers = [
                asyncio.create_task(self._work(executor, waiting))
                for _ in range(min(len(waiting), PARALLEL_READS) if only_reads else 1)
            ]
            # Not a TaskGroup, which would wrap a callback's exception in a group.
            try:
                done, _ = await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
            finally:
                for worker in workers:
                    worker.cancel()
                await uninterrupted(asyncio.gather(*workers, return_exceptions=True))
            for worker in done:
                worker.result()

    async def _work(self, executor: ToolExecutor, waiting: deque[ToolCall]) -> None:
        while waiting:
            call = waiting.popleft()
            self._log.append(f"call {call.name} {clip(call.arguments, 500)}")
            result = await executor.run(call)
            self._log.append(f"{'failed' if result.failed else 'done'} {clip(result.text, 500)}")
            self._history.append(result)


def _with_unique_ids(reply: ModelReply, earlier: Sequence[Entry]) -> ModelReply:
    """Some servers give no call ids, or the same ones each time. Cards and the audit go by id."""
    if not reply.message.calls:
        return reply
    taken = {"", *(entry.call_id for entry in earlier if isinstance(entry, ToolResult))}
    calls = []
    for call in reply.message.calls:
        calls.append(replace(call, id=f"call_{uuid.uuid4().hex}") if call.id in taken else call)
        taken.add(call.id)
    return replace(reply, message=replace(reply.message, calls=tuple(calls)))


def _marked_if_cut_off(answer: Answer, stop: StopReason) -> str:
    text = answer.text()
    if stop is StopReason.FINISHED:
        return text if text.strip() else ""
    if not without_thinking(answer.latest).strip():
        raise DirectCallError(
            ErrorKind.FAILED,
            "The model reached its output limit before it wrote anything. "
            "Ask for less at once, or lower BACKEND_EFFORT.",
        )
    fence = "\n```" if sum(line.startswith("```") for line in text.split("\n")) % 2 else ""
    note = CONTEXT_FULL_NOTE if stop is StopReason.CONTEXT_FULL else CUT_OFF_NOTE
    return f"{text}{fence}\n\n{note}"
