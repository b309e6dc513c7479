"""One call: ask the model, run the tools that it asks for, and repeat until it answers."""

from __future__ import annotations

import uuid
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from backends.answer import Answer, without_thinking
from backends.direct import team_tools
from backends.direct.call_log import MAX_EXCERPT_CHARS, CallLog
from backends.direct.client import ModelClient
from backends.direct.compaction import Summariser
from backends.direct.entries import Assistant, Entry, attachments_in
from backends.direct.errors import DirectCallError
from backends.direct.history import History
from backends.direct.model import ModelApi, Query, StopReason
from backends.direct.prompt import system_prompt, user_message
from backends.direct.replies import ReplyFetcher
from backends.direct.tokens import context_size
from backends.process.tasks import run_together
from backends.text import clip
from backends.tools.calls import ToolCall, ToolResult
from backends.tools.executor import ToolExecutor
from backends.types import (
    Authorize,
    BackendAdapterConfig,
    BackendEventResult,
    ContextFill,
    ErrorKind,
    Note,
    StreamCallback,
    TurnRequest,
)

PARALLEL_READS = 8
CUT_OFF_NOTE = "*The answer was cut off at the model's output limit. Ask it to continue.*"
CONTEXT_FULL_NOTE = "*The answer was cut off because the model's context is full.*"
_TOOL_CALL_CUT_OFF = "Not run: a length limit cut this call off. Do the work in smaller pieces."


class AgentLoop:
    """Carries out one call on a session's history."""

    def __init__(
        self,
        api: ModelApi,
        config: BackendAdapterConfig,
        history: History,
        log: CallLog,
        on_event: StreamCallback,
    ) -> None:
        self._config = config
        self._history = history
        self._log = log
        self._on_event = on_event
        client = ModelClient(api, log, on_event)
        self._summariser = Summariser(client, log)
        self._replies = ReplyFetcher(
            client, self._summariser, history, config.context_tokens, on_event
        )

    async def run(
        self, request: TurnRequest, model: str, authorize: Authorize
    ) -> BackendEventResult:
        """Answers the request, or compacts the session. Raises `DirectCallError` if it cannot."""
        self._history.close_interrupted_call()
        request = await self._with_tools_that_fit(request)
        if not request.compact:
            self._history.append(await user_message(request, self._on_event))
        # The tools may read the attachments of the whole session, and not only this call's.
        request = replace(request, attachments=attachments_in(self._history.entries))
        executor = ToolExecutor(self._config, request, self._on_event, authorize)
        query = Query(
            model=model,
            effort=request.effort or self._config.effort,
            system=await system_prompt(request, self._config, authorize),
            entries=(),  # each request gets the history as it is then
            tools=executor.tools,
            team_tools=team_tools.names_among(request.tools),
            cache_key=self._history.id,
        )
        if request.compact:
            await self._compact(model)
            text = ""
        else:
            text = await self._work_until_answered(query, executor)
        used_tokens = context_size(query, self._history.entries)
        fill = ContextFill(used_tokens, self._config.context_tokens)
        return BackendEventResult(text, self._history.id, context=fill)

    async def _with_tools_that_fit(self, request: TurnRequest) -> TurnRequest:
        """Leaves out the team's tools that have no room. People are told as a session starts."""
        tools = team_tools.that_fit(request.tools, self._config.context_tokens)
        if len(tools) < len(request.tools) and not self._history.entries:
            note = team_tools.left_out_note(len(request.tools) - len(tools))
            await self._on_event(Note(note, is_about_tools=True))
        return replace(request, tools=tools)

    async def _compact(self, model: str) -> None:
        """Puts a summary in place of the whole history."""
        if entries := self._history.entries:
            window = self._config.context_tokens
            self._history.rewrite(await self._summariser.summarise_all(model, entries, window))

    async def _work_until_answered(self, query: Query, executor: ToolExecutor) -> str:
        answer = Answer()
        for _ in range(self._config.max_turns):
            reply = await self._replies.next_reply(query)
            message = _with_unique_ids(reply.message, self._history.entries)
            if message.calls or message.text.strip():  # servers would reject an empty one later
                self._history.append(message)
            answer.add(message.text)
            if not message.calls:
                return _final_text(answer, reply.stop_reason)
            answer.end_passage()
            tool_calls = list(message.calls)
            if reply.stop_reason is not StopReason.FINISHED:
                unfinished = tool_calls.pop()
                self._history.append(ToolResult(unfinished.id, _TOOL_CALL_CUT_OFF, failed=True))
            # Stored first, so that after a kill the history shows that these tool calls may have
            # run.
            await self._history.wait_until_stored()
            await self._run_tool_calls(executor, tool_calls)
        raise DirectCallError(
            ErrorKind.MAX_TURNS,
            f"Stopped after {self._config.max_turns} steps, the limit set by BACKEND_MAX_TURNS.",
        )

    async def _run_tool_calls(self, executor: ToolExecutor, tool_calls: list[ToolCall]) -> None:
        """Neighbouring reads run together. Changes and commands keep the model's order."""
        for only_reads, group in groupby(tool_calls, executor.only_reads):
            at_once = PARALLEL_READS if only_reads else 1
            await self._run_group(executor, deque(group), at_once)

    async def _run_group(
        self, executor: ToolExecutor, waiting: deque[ToolCall], at_once: int
    ) -> None:
        async def work() -> None:
            while waiting:
                await self._run_tool_call(executor, waiting.popleft())

        await run_together(*(work() for _ in range(min(len(waiting), at_once))))

    async def _run_tool_call(self, executor: ToolExecutor, tool_call: ToolCall) -> None:
        self._log.add(f"call {tool_call.name} {clip(tool_call.arguments, MAX_EXCERPT_CHARS)}")
        result = await executor.run(tool_call)
        outcome = "failed" if result.failed else "done"
        self._log.add(f"{outcome} {clip(result.text, MAX_EXCERPT_CHARS)}")
        self._history.append(result)


def _with_unique_ids(message: Assistant, earlier: Sequence[Entry]) -> Assistant:
    """Gives a new id to each tool call that has none, or has one that was used before.

    Some servers give no ids, or the same ones each time. Approval cards and the audit go by id.
    """
    taken = {entry.call_id for entry in earlier if isinstance(entry, ToolResult)}
    tool_calls = []
    for tool_call in message.calls:
        if not tool_call.id or tool_call.id in taken:
            tool_call = replace(tool_call, id=f"call_{uuid.uuid4().hex}")
        taken.add(tool_call.id)
        tool_calls.append(tool_call)
    return replace(message, calls=tuple(tool_calls))


def _final_text(answer: Answer, stop_reason: StopReason) -> str:
    """Returns the answer, with a note at its end if it was cut off."""
    text = answer.text()
    if stop_reason is StopReason.FINISHED:
        return text if text.strip() else ""
    if not without_thinking(answer.latest).strip():
        raise DirectCallError(
            ErrorKind.FAILED,
            "The model reached its output limit before it wrote anything. "
            "Ask for less at once, or lower BACKEND_EFFORT.",
        )
    if _ends_inside_code_block(text):
        text += "\n```"
    note = CONTEXT_FULL_NOTE if stop_reason is StopReason.CONTEXT_FULL else CUT_OFF_NOTE
    return f"{text}\n\n{note}"


def _ends_inside_code_block(text: str) -> bool:
    fences = [line for line in text.split("\n") if line.startswith("```")]
    return len(fences) % 2 == 1
