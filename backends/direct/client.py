"""A turn's requests to its model: each is retried, counted and logged."""

from __future__ import annotations

import asyncio
import random
from collections import deque
from dataclasses import replace
from math import ceil

from backends.direct import compaction
from backends.direct.history import Assistant
from backends.direct.http_errors import DirectCallError
from backends.direct.model import Model, ModelReply, Query
from backends.direct.thinking import ThinkingFilter
from backends.text import clip, well_formed
from backends.types import Retrying, Spent, StreamCallback, TextDelta, Usage

BACKOFF_SECONDS = (0.5, 1.0, 2.0, 4.0)  # before each retry, when the server names no wait
MAX_WAIT_SECONDS = 120  # a longer wait is reported instead


class ModelClient:
    def __init__(self, model: Model, on_event: StreamCallback) -> None:
        self._model = model
        self._on_event = on_event
        self.usage: Usage | None = None
        self.log: deque[str] = deque(maxlen=500)

    async def ask(self, query: Query, *, for_people: bool = True) -> ModelReply:
        backoff = iter(BACKOFF_SECONDS)
        while True:
            try:
                return await self._count(query, await self._complete(query, for_people))
            except DirectCallError as failure:
                self.log.append(f"{failure.kind}: {failure}")
                wait = next(backoff, None)
                if wait is None or not failure.retry:
                    raise
                wait = failure.retry_after or wait * random.uniform(0.75, 1)
                if wait > MAX_WAIT_SECONDS:
                    raise
                await self._on_event(Retrying(failure.kind, str(failure)))
                await asyncio.sleep(wait)

    async def _complete(self, query: Query, for_people: bool) -> ModelReply:
        visible = ThinkingFilter()

        async def show(text: str) -> None:
            if text and for_people:
                await self._on_event(TextDelta(well_formed(text)))

        reply = await self._model.complete(query, lambda text: show(visible.add(text)))
        await show(visible.rest())
        return reply

    async def _count(self, query: Query, reply: ModelReply) -> ModelReply:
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


def _estimate(query: Query, message: Assistant) -> Usage:
    sent = len(query.system) + sum(map(compaction.characters, query.entries))
    return Usage(
        prompt_tokens=ceil(sent / 4),
        completion_tokens=ceil(compaction.characters(message) / 4),
        is_estimated=True,
    )
