"""One turn: ask the model, run its calls, and repeat until it answers."""

from __future__ import annotations

import asyncio
import random
import uuid
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from math import ceil

from backends.api import compaction
from backends.api.failure import Failure, Rejected, TooLong
from backends.api.history import Assistant, Entry, History, User
from backends.api.model import Model, OnText, Query, Reply, Stop
from backends.api.prompt import system_prompt, user_message
from backends.content import clip, well_formed
from backends.process import finish
from backends.tools.calls import ToolCall, ToolResult
from backends.tools.executor import Executor
from backends.types import (
    Authorize,
    BackendAdapterConfig,
    ErrorKind,
    Retrying,
    Spent,
    StreamCallback,
    TextDelta,
    TurnRequest,
    Usage,
)

BACKOFF_SECONDS = (0.5, 1.0, 2.0, 4.0)  # before each retry, when the server names no wait
MAX_WAIT_SECONDS = 120  # a longer wait is reported instead
PARALLEL_READS = 8
CUT_OFF_NOTE = "*The answer was cut off at the model's output limit. Ask it to continue.*"


class Turn:
    def __init__(
        self, model: Model, config: BackendAdapterConfig, history: History, on_event: StreamCallback
    ) -> None:
        self._model = model
        self._config = config
        self._history = history
        self._on_event = on_event
        self.usage: Usage | None = None
        self.log: deque[str] = deque(maxlen=500)

    async def run(self, request: TurnRequest, model_name: str, authorize: Authorize) -> str:
        """The answer. Raises `Failure` if there is none."""
        history = self._history
        history.settle()
        history.append(await user_message(request))
        attached = [a for e in history.entries if isinstance(e, User) for a in e.attachments]
        request = replace(request, attachments=tuple(attached))
        executor = Executor(self._config, request, self._on_event, authorize)
        query = Query(
            model=model_name,
            effort=request.effort or self._config.effort,
            system=await system_prompt(request, authorize),
            entries=(),
            tools=executor.tools,
            cache_key=history.id,
        )
        for step in range(self._config.max_turns):
            try:
                reply = _with_unique_ids(await self._step(query), history.entries)
                message = reply.message
                if reply.stop is Stop.REFUSED:
                    raise Rejected(ErrorKind.FAILED, f"The model refused. {message.text}".strip())
            except Rejected:
                if step == 0:  # forget the request, or it would fail every later turn
                    history.rewrite(history.entries[:-1])
                raise
            if message.calls or message.text.strip():  # servers reject an empty one later
                history.append(message)
            if not message.calls:
                return _answer(reply)
            await self._run_calls(executor, reply)
        raise Failure(
            ErrorKind.MAX_TURNS,
            f"Stopped after {self._config.max_turns} steps, the limit set by BACKEND_MAX_TURNS.",
        )

    async def _run_calls(self, executor: Executor, reply: Reply) -> None:
        """Neighbouring reads run together. Changes and commands keep the model's order."""
        calls = reply.message.calls
        if reply.stop is Stop.CUT_OFF:
            *whole, last = calls
            text = "Not run: the output limit cut this call off. Do the work in smaller pieces."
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
                await finish(asyncio.gather(*workers, return_exceptions=True))
            for worker in done:
                worker.result()

    async def _work(self, executor: Executor, waiting: deque[ToolCall]) -> None:
        while waiting:
            call = waiting.popleft()
            self.log.append(f"call {call.name} {clip(call.arguments, 500)}")
            result = await executor.run(call)
            self.log.append(f"{'failed' if result.failed else 'done'} {clip(result.text, 500)}")
            self._history.append(result)

    async def _step(self, query: Query) -> Reply:
        """The model's next message, after mending a history that it would not take."""
        history, window = self._history, self._config.context_tokens
        if compaction.size(query.system, history.entries) > window * compaction.FULL:
            await self._compact(query, window)
        try:
            return await self._ask(replace(query, entries=history.entries), self._stream)
        except TooLong:
            # The context is smaller than we were told: what was just refused is a better bound.
            window = min(window, sum(map(compaction.tokens, history.entries)))
            if not await self._compact(query, window):
                raise
            return await self._ask(replace(query, entries=history.entries), self._stream)
        except Rejected:
            # A model without sight, or one bad image, would otherwise fail every later turn.
            entries = compaction.without_images(history.entries)
            if entries == history.entries:
                raise
            reply = await self._ask(replace(query, entries=entries), self._stream)
            history.rewrite(entries)
            return reply

    async def _compact(self, query: Query, window: int) -> bool:
        entries = self._history.entries
        cut = compaction.split(entries, window)
        if cut == 0:
            return False
        record = compaction.transcript(entries[:cut], window // 2)
        summarise = Query(
            model=query.model, effort=None, system=compaction.INSTRUCTIONS, entries=[User(record)]
        )
        summary = record  # if the model gives nothing better, this is clipped to fit
        try:
            reply = await self._ask(summarise, _discard)
            if reply.stop is not Stop.REFUSED and reply.message.text.strip():
                summary = reply.message.text
        except Rejected as failure:
            self.log.append(f"no summary: {failure}")
        self._history.rewrite(compaction.compacted(entries, cut, summary, window))
        self.log.append(f"compacted {cut} of {len(entries)} entries")
        return True

    async def _ask(self, query: Query, on_text: OnText) -> Reply:
        backoff = iter(BACKOFF_SECONDS)
        while True:
            try:
                return await self._count(query, await self._model.complete(query, on_text))
            except Failure as failure:
                self.log.append(f"{failure.kind}: {failure}")
                wait = next(backoff, None)
                if wait is None or not failure.retry:
                    raise
                wait = failure.retry_after or wait * random.uniform(0.75, 1)
                if wait > MAX_WAIT_SECONDS:
                    raise
                await self._on_event(Retrying(failure.kind, str(failure)))
                await asyncio.sleep(wait)

    async def _count(self, query: Query, reply: Reply) -> Reply:
        usage = reply.usage or _estimate(query, reply.message)
        before = self.usage or Usage()
        self.usage = Usage(
            prompt_tokens=before.prompt_tokens + usage.prompt_tokens,
            completion_tokens=before.completion_tokens + usage.completion_tokens,
            cached_tokens=before.cached_tokens + usage.cached_tokens,
            is_estimated=before.is_estimated or usage.is_estimated,
            model=query.model,
        )
        self.log.append(
            f"{query.model} {reply.stop}, {usage.prompt_tokens} in, {usage.completion_tokens} out: "
            + clip(reply.message.text, 500)
        )
        await self._on_event(Spent(self.usage))
        counted = reply.usage.total_tokens if reply.usage else 0
        return replace(reply, message=replace(reply.message, context_tokens=counted))

    async def _stream(self, text: str) -> None:
        await self._on_event(TextDelta(well_formed(text)))


async def _discard(text: str) -> None:
    """A summary is not for people."""


def _with_unique_ids(reply: Reply, earlier: Sequence[Entry]) -> Reply:
    """Some servers give no call ids, or the same ones each time. Cards and the audit go by id."""
    if not reply.message.calls:
        return reply
    taken = {"", *(entry.call_id for entry in earlier if isinstance(entry, ToolResult))}
    calls = []
    for call in reply.message.calls:
        calls.append(replace(call, id=f"call_{uuid.uuid4().hex}") if call.id in taken else call)
        taken.add(call.id)
    return replace(reply, message=replace(reply.message, calls=tuple(calls)))


def _answer(reply: Reply) -> str:
    text = reply.message.text if reply.message.text.strip() else ""
    if reply.stop is not Stop.CUT_OFF:
        return text
    if not text:
        raise Failure(
            ErrorKind.FAILED,
            "The model reached its output limit before it wrote anything. "
            "Ask for less at once, or lower BACKEND_EFFORT.",
        )
    fence = "\n```" if sum(line.startswith("```") for line in text.split("\n")) % 2 else ""
    return f"{text}{fence}\n\n{CUT_OFF_NOTE}"


def _estimate(query: Query, message: Assistant) -> Usage:
    sent = len(query.system) + sum(map(compaction.characters, query.entries))
    return Usage(
        prompt_tokens=ceil(sent / 4),
        completion_tokens=ceil(compaction.characters(message) / 4),
        is_estimated=True,
    )
