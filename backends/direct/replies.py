"""Gets the model's next reply to a history, which may have to be shortened or mended first.

A changed history is stored only once the server has taken it, so a hopeless message costs none.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from backends.answer import without_thinking
from backends.direct import compaction, mending
from backends.direct.client import ModelClient
from backends.direct.history import Entry, History, User
from backends.direct.http_errors import (
    DirectCallError,
    ModelRefused,
    RequestRejected,
    RequestTooLong,
    too_long,
)
from backends.direct.mending import MendedHistory
from backends.direct.model import ModelReply, Query, StopReason
from backends.types import ErrorKind, Note, StreamCallback

_SMALLEST_WINDOW = 500  # tokens; no summary is worth asking for in less
_CONTEXT_STEP = 256  # tokens; servers size a context in multiples of this


class ReplyFetcher:
    def __init__(
        self, caller: ModelClient, history: History, window: int, on_event: StreamCallback
    ) -> None:
        self._caller = caller
        self._history = history
        self._window = window
        self._on_event = on_event

    async def next_reply(self, query: Query) -> ModelReply:
        """After `RequestRejected`, the stored history no longer holds what caused it."""
        history = self._history
        try:
            reply, sent = await self._reply(query)
        except RequestRejected as rejected:
            if isinstance(history.entries[-1], User) and not isinstance(rejected, ModelRefused):
                history.rewrite(history.entries[:-1])
                raise
            had_calls = not isinstance(history.entries[-1], User)
            history.rewrite(mending.as_last_taken(history.entries))
            if not had_calls:
                raise
            message = f"{rejected}\nThe last tool calls ran, but were left out of the session."
            raise RequestRejected(rejected.kind, message) from rejected
        if sent.entries is not history.entries:
            history.rewrite(sent.entries)
        if sent.note:
            await self._on_event(Note(sent.note))
        return reply

    async def compact(self, query: Query) -> None:
        """Put a summary in place of the whole history."""
        entries, window = self._history.entries, self._window
        if not entries:
            return
        while (summary := await self._summary(query, entries, window)) is None:
            window //= 2
        if not summary:
            raise DirectCallError(
                ErrorKind.FAILED, "The model gave no summary. The session is unchanged."
            )
        self._history.rewrite(compaction.summarised(entries, summary, window))

    async def _reply(self, query: Query) -> tuple[ModelReply, MendedHistory]:
        """The reply, and the history that it answers."""
        entries, window = self._history.entries, self._window
        if compaction.size(query.system, entries) > window * compaction.FULL:
            entries = await self._shortened(query, entries, window) or entries
        try:
            reply, sent = await self._ask(query, entries), MendedHistory(entries)
        except RequestTooLong as rejected:
            reply, sent = await self._ask_with_less(query, entries, rejected)
        except ModelRefused:
            raise
        except RequestRejected as rejected:
            reply, sent = await self._ask_mended(query, _mends(entries), rejected)
        if reply.stop is StopReason.CONTEXT_FULL:
            return await self._ask_with_room(query, sent, reply)
        return reply, sent

    async def _ask(self, query: Query, entries: Sequence[Entry]) -> ModelReply:
        reply = await self._caller.ask(replace(query, entries=entries))
        if reply.stop is StopReason.REFUSED:
            reason = without_thinking(reply.message.text)
            raise ModelRefused(ErrorKind.FAILED, f"The model refused. {reason}".strip())
        if reply.stop is StopReason.CUT_OFF and self._fills_the_context(reply):
            return replace(reply, stop=StopReason.CONTEXT_FULL)
        return reply

    def _fills_the_context(self, reply: ModelReply) -> bool:
        """llama.cpp reports this as an output limit, and its context may be smaller than ours."""
        used = reply.message.context_tokens
        return used >= self._window or (used > 0 and used % _CONTEXT_STEP == 0)

    async def _ask_mended(
        self, query: Query, mends: Iterator[MendedHistory], rejected: RequestRejected
    ) -> tuple[ModelReply, MendedHistory]:
        for mended in mends:
            try:
                return await self._ask(query, mended.entries), mended
            except ModelRefused:
                raise
            except RequestRejected:
                continue
        raise rejected

    async def _ask_with_less(
        self, query: Query, entries: list[Entry], rejected: RequestTooLong
    ) -> tuple[ModelReply, MendedHistory]:
        # The context is smaller than we were told: what was just refused is a better bound.
        window = min(self._window, sum(map(compaction.tokens, entries)))
        shorter = await self._shortened(query, entries, window)
        return await self._ask_mended(query, _shorter(entries, shorter), rejected)

    async def _ask_with_room(
        self, query: Query, sent: MendedHistory, cut: ModelReply
    ) -> tuple[ModelReply, MendedHistory]:
        """Ask again after a summary, if the earlier messages are what fills the context."""
        window = min(self._window, cut.message.context_tokens or self._window)
        earlier = sent.entries[: compaction.split(sent.entries, window)]
        reply = cut
        if sum(map(compaction.tokens, earlier)) > window // 5 and (
            shorter := await self._shortened(query, sent.entries, window)
        ):
            reply, sent = await self._ask(query, shorter), replace(sent, entries=shorter)
        is_empty = not (reply.message.calls or without_thinking(reply.message.text).strip())
        if reply.stop is StopReason.CONTEXT_FULL and is_empty:
            raise too_long("It left no room for an answer.")
        return reply, sent

    async def _shortened(
        self, query: Query, entries: Sequence[Entry], window: int
    ) -> list[Entry] | None:
        """With a summary in place of the older entries. None if that cannot help."""
        if isinstance(entries[-1], User) and compaction.tokens(entries[-1]) * 3 // 4 > window:
            return None  # the request alone is too long, even if our guess at its size is high
        while cut := compaction.split(entries, window):
            summary = await self._summary(query, entries[:cut], window)
            if summary is not None:
                self._caller.log.append(f"summarised {cut} of {len(entries)} entries")
                # If the model gives nothing better, the record itself is clipped to fit.
                summary = summary or compaction.transcript(entries[:cut], window // 2)
                return compaction.compacted(entries, cut, summary, window)
            window //= 2
        return None

    async def _summary(self, query: Query, entries: Sequence[Entry], window: int) -> str | None:
        """Empty if the model gives none. None if it has to be asked for in a smaller window."""
        record = User(compaction.transcript(entries, window // 2))
        summarise = Query(
            model=query.model, effort=None, system=compaction.INSTRUCTIONS, entries=[record]
        )
        try:
            reply = await self._caller.ask(summarise, for_people=False)
        except RequestTooLong:
            return None if window > _SMALLEST_WINDOW else ""
        except RequestRejected:
            return ""
        return (
            "" if reply.stop is StopReason.REFUSED else without_thinking(reply.message.text).strip()
        )


def _mends(entries: list[Entry]) -> Iterator[MendedHistory]:
    """What to try after a rejection, from the smallest loss to the largest."""
    plain = mending.without_reasoning(entries)
    if plain.entries != entries:
        yield plain
    for mend in (mending.without_images, mending.without_untried):
        mended = mend(plain.entries)
        if mended.entries != plain.entries:
            yield mended


def _shorter(entries: list[Entry], summarised: list[Entry] | None) -> Iterator[MendedHistory]:
    """What to try when a request is too long. Images count for much of a limit in bytes."""
    if summarised:
        yield MendedHistory(summarised)
    plain = mending.without_reasoning(summarised or entries).entries
    mended = mending.without_images(plain)
    if mended.entries != plain:
        yield mended
