"""Reads a reply from the events that any vendor's API streams."""

from __future__ import annotations

from collections.abc import AsyncIterable, Mapping
from typing import Any, Protocol

from backends.direct import http_errors
from backends.direct.model import ModelReply, OnText


class ReplyDraft(Protocol):
    """A reply as its events arrive."""

    @property
    def finished(self) -> bool: ...

    def add(self, event: Any) -> str:
        """Takes the next event, and returns the text that it adds."""

    def reply(self) -> ModelReply: ...


async def read_reply(
    events: AsyncIterable[object],
    headers: Mapping[str, str],
    draft: ReplyDraft,
    on_text: OnText,
    prefix: str,
) -> ModelReply:
    """Feeds a response's events to `draft`. `prefix` is as in `http_errors`."""
    async for event in events:
        with http_errors.reading_server_json(prefix):
            text = draft.add(event)
        if text:
            await on_text(text)
    if not draft.finished:
        raise http_errors.ended_early(headers, prefix)
    with http_errors.reading_server_json(prefix):
        return draft.reply()
