"""Makes a call's requests to its model: each is retried, counted and logged."""

from __future__ import annotations

import asyncio
import random
from dataclasses import replace

from backends.direct.call_log import MAX_EXCERPT_CHARS, CallLog
from backends.direct.errors import DirectCallError
from backends.direct.model import ModelApi, ModelReply, Query
from backends.direct.thinking import ThinkingFilter
from backends.direct.tokens import estimate_usage
from backends.text import clip, well_formed
from backends.types import Retrying, Spent, StreamCallback, TextDelta

BACKOFF_SECONDS = (0.5, 1.0, 2.0, 4.0)  # before each retry, when the server names no wait
MAX_WAIT_SECONDS = 120  # a longer wait is reported instead


class ModelClient:
    def __init__(self, api: ModelApi, log: CallLog, on_event: StreamCallback) -> None:
        self._api = api
        self._log = log
        self._on_event = on_event

    async def ask(self, query: Query, *, show_text: bool = True) -> ModelReply:
        """Gets one reply. With `show_text`, people see its text as it arrives."""
        retries = 0
        while True:
            try:
                reply = await self._stream(query, show_text)
            except DirectCallError as error:
                self._log.add(f"{error.kind}: {error}")
                wait = _wait_before_retry(error, retries)
                if wait is None:
                    raise
                await self._on_event(Retrying(error.kind, str(error)))
                await asyncio.sleep(wait)
                retries += 1
            else:
                await self._record(query, reply)
                return _with_context_tokens(reply)

    async def _stream(self, query: Query, show_text: bool) -> ModelReply:
        thinking_filter = ThinkingFilter()

        async def show(text: str) -> None:
            if text and show_text:
                await self._on_event(TextDelta(well_formed(text)))

        async def on_text(text: str) -> None:
            await show(thinking_filter.add(text))

        reply = await self._api.complete(query, on_text)
        await show(thinking_filter.rest())
        return reply

    async def _record(self, query: Query, reply: ModelReply) -> None:
        usage = reply.usage or estimate_usage(query, reply.message)
        total = self._log.add_usage(replace(usage, model=query.model))
        counts = f"{usage.prompt_tokens} in, {usage.completion_tokens} out"
        excerpt = clip(reply.message.text, MAX_EXCERPT_CHARS)
        self._log.add(f"{query.model} {reply.stop_reason}, {counts}: {excerpt}")
        await self._on_event(Spent(total))


def _wait_before_retry(error: DirectCallError, retries_so_far: int) -> float | None:
    """Returns the wait in seconds, or None if the request is not to be tried again."""
    if not error.retry or retries_so_far == len(BACKOFF_SECONDS):
        return None
    jitter = random.uniform(0.75, 1)  # so that calls that failed together do not retry together
    wait = error.retry_after or BACKOFF_SECONDS[retries_so_far] * jitter
    return wait if wait <= MAX_WAIT_SECONDS else None


def _with_context_tokens(reply: ModelReply) -> ModelReply:
    """Notes the server's count in the message, so that the history knows its own size."""
    counted = reply.usage.total_tokens if reply.usage else 0
    return replace(reply, message=replace(reply.message, context_tokens=counted))
