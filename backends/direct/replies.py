"""Gets the model's next reply to a history, which may have to be shortened or mended first.

A changed history is stored only once the server has taken it. So a message that can never be
sent does not cost the session what it already holds.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from backends.answer import without_thinking
from backends.direct import mending
from backends.direct.client import ModelClient
from backends.direct.compaction import Summariser, is_worth_summarising
from backends.direct.entries import Assistant, Entry, User
from backends.direct.errors import ModelRefused, RequestRejected, RequestTooLong
from backends.direct.history import History
from backends.direct.mending import MendedHistory
from backends.direct.model import ModelReply, Query, StopReason
from backends.direct.team_tools import blames_a_schema, with_schemas_as_text
from backends.direct.tokens import context_size, guess_total_tokens
from backends.types import Note, StreamCallback

_FULL_SHARE = 0.75  # a history may take this much of the context; the rest is room for the reply
_CONTEXT_STEP = 256  # tokens; servers size a context in multiples of this


@dataclass(frozen=True)
class _Exchange:
    """A history that the server took, and the model's reply to it."""

    sent: list[Entry]
    reply: ModelReply
    note: str = ""  # tells people what had to be left out


class ReplyFetcher:
    def __init__(
        self,
        client: ModelClient,
        summariser: Summariser,
        history: History,
        context_tokens: int,
        on_event: StreamCallback,
    ) -> None:
        self._client = client
        self._summariser = summariser
        self._history = history
        self._context_tokens = context_tokens
        self._on_event = on_event
        self._rejects_schemas = False  # true once the server has rejected a team tool's schema

    async def next_reply(self, query: Query) -> ModelReply:
        """Sends `query` with the history as its entries.

        If this raises `RequestRejected`, the stored history no longer holds what caused it.
        """
        try:
            exchange = await self._exchange(query)
        except RequestRejected as rejection:
            had_run_tools = not isinstance(self._history.entries[-1], User)
            self._forget_cause_of(rejection)
            if had_run_tools:
                note = "The last tool calls ran, but were left out of the session."
                raise RequestRejected(f"{rejection}\n{note}") from rejection
            raise
        if exchange.sent is not self._history.entries:  # it was shortened or mended
            self._history.rewrite(exchange.sent)
        if exchange.note:
            await self._on_event(Note(exchange.note))
        return exchange.reply

    def _forget_cause_of(self, rejection: RequestRejected) -> None:
        entries = self._history.entries
        if isinstance(entries[-1], User) and not isinstance(rejection, ModelRefused):
            # Leaving out the earlier entries did not help, so the new message is to blame.
            self._history.rewrite(entries[:-1])
        else:
            self._history.rewrite(mending.up_to_last_reply(entries))

    async def _exchange(self, query: Query) -> _Exchange:
        entries = await self._entries_that_fit(query)
        try:
            exchange = _Exchange(entries, await self._ask(query, entries))
        except ModelRefused:
            raise
        except RequestTooLong as rejection:
            exchange = await self._ask_with_less(query, entries, rejection)
        except RequestRejected as rejection:
            exchange = await self._ask_with_each(query, mending.after_rejection(entries), rejection)
        if exchange.reply.stop_reason is StopReason.CONTEXT_FULL:
            return await self._ask_with_more_room(query, exchange)
        return exchange

    async def _entries_that_fit(self, query: Query) -> list[Entry]:
        """Returns the history's own list, or a summarised one if the context is nearly full."""
        entries = self._history.entries
        if context_size(query, entries) <= self._context_tokens * _FULL_SHARE:
            return entries
        shorter = await self._summariser.summarise_older(query.model, entries, self._context_tokens)
        return shorter or entries

    async def _ask(self, query: Query, entries: Sequence[Entry]) -> ModelReply:
        reply = await self._ask_with_tools_it_takes(replace(query, entries=entries))
        if reply.stop_reason is StopReason.REFUSED:
            reason = without_thinking(reply.message.text)
            raise ModelRefused(f"The model refused. {reason}".strip())
        if reply.stop_reason is StopReason.CUT_OFF and self._fills_the_context(reply.message):
            return replace(reply, stop_reason=StopReason.CONTEXT_FULL)
        return reply

    async def _ask_with_tools_it_takes(self, query: Query) -> ModelReply:
        """Asks, and if the server rejects a team tool's schema, gives the schemas as text."""
        if not self._rejects_schemas:
            try:
                return await self._client.ask(query)
            except RequestRejected as rejection:
                if not query.team_tools or not blames_a_schema(str(rejection)):
                    raise
            self._rejects_schemas = True
        return await self._client.ask(with_schemas_as_text(query))

    def _fills_the_context(self, message: Assistant) -> bool:
        """Says from the token count whether a reply was cut off by a full context.

        llama.cpp reports that as an output limit. Its context may also be smaller than we were
        told, so a count that is exactly a usual size of context is taken for a full one too.
        """
        used = message.context_tokens
        is_a_context_size = used > 0 and used % _CONTEXT_STEP == 0
        return used >= self._context_tokens or is_a_context_size

    async def _ask_with_each(
        self, query: Query, histories: Iterable[MendedHistory], rejection: RequestRejected
    ) -> _Exchange:
        """Tries the histories until the server takes one. If it takes none, raises `rejection`."""
        for mended in histories:
            try:
                reply = await self._ask(query, mended.entries)
            except ModelRefused:
                raise
            except RequestRejected:
                continue
            return _Exchange(mended.entries, reply, mended.note)
        raise rejection

    async def _ask_with_less(
        self, query: Query, entries: list[Entry], rejection: RequestTooLong
    ) -> _Exchange:
        # The context is smaller than we were told: what was just rejected is a better bound.
        window = min(self._context_tokens, guess_total_tokens(entries))
        shorter = await self._summariser.summarise_older(query.model, entries, window)
        return await self._ask_with_each(query, mending.after_too_long(entries, shorter), rejection)

    async def _ask_with_more_room(self, query: Query, exchange: _Exchange) -> _Exchange:
        """The context filled up during the reply. Asks again, if a summary would make room."""
        window = self._context_tokens
        if used := exchange.reply.message.context_tokens:
            window = min(window, used)
        if is_worth_summarising(exchange.sent, window):
            shorter = await self._summariser.summarise_older(query.model, exchange.sent, window)
            if shorter:
                exchange = _Exchange(shorter, await self._ask(query, shorter), exchange.note)
        reply = exchange.reply
        if reply.stop_reason is StopReason.CONTEXT_FULL and _is_empty(reply.message):
            raise RequestTooLong("It left no room for an answer.")
        return exchange


def _is_empty(message: Assistant) -> bool:
    return not message.calls and not without_thinking(message.text).strip()
