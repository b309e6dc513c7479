"""Makes reduced copies of a history, to try on a server that has rejected the whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from backends.direct.entries import NO_ANSWER, Assistant, Entry, User
from backends.tools.calls import ToolResult

_IMAGE_LEFT_OUT = "An image was left out, since the model's server rejected the request with it."
_RESULT_LEFT_OUT = "The result of a tool call was left out, since the model's server rejected it."
_MESSAGE_LEFT_OUT = (
    "An earlier, unanswered message was left out, since the model's server rejected it."
)
_TOOL_CALLS_LEFT_OUT = (
    "[Tool calls were made here, and have been left out. Check their effects before going on.]"
)


@dataclass(frozen=True)
class MendedHistory:
    entries: list[Entry]
    note: str = ""  # tells people what was left out, if the server takes this history


def after_rejection(entries: list[Entry]) -> Iterator[MendedHistory]:
    """Yields the histories to try after a rejection, from the smallest loss to the largest."""
    plain = _without_reasoning(entries)
    if plain != entries:
        yield MendedHistory(plain)
    for mend in (_without_images, _without_unanswered):
        mended = mend(plain)
        if mended.entries != plain:
            yield mended


def after_too_long(entries: list[Entry], summarised: list[Entry] | None) -> Iterator[MendedHistory]:
    """Yields the histories to try when a request was too long."""
    if summarised:
        yield MendedHistory(summarised)
    # The limit may be in bytes, and images count for much of that.
    plain = _without_reasoning(summarised or entries)
    mended = _without_images(plain)
    if mended.entries != plain:
        yield mended


def up_to_last_reply(entries: Sequence[Entry]) -> list[Entry]:
    """Returns the history as the server last took it, with the model's reply to that.

    If that reply made tool calls, a note takes its place, since they cannot stand without results.
    """
    kept = list(entries[: _count_answered(entries)])
    if kept and isinstance(kept[-1], Assistant) and kept[-1].calls:
        kept[-1] = Assistant(_TOOL_CALLS_LEFT_OUT)
    return kept


def _without_reasoning(entries: Sequence[Entry]) -> list[Entry]:
    """Drops the model's reasoning.

    It is signed for the prompt, tools and messages before it, so it is rejected if those change.
    """
    return [
        entry.without_reasoning() if isinstance(entry, Assistant) else entry for entry in entries
    ]


def _without_images(entries: Sequence[Entry]) -> MendedHistory:
    """Drops all images. A bad one, or a model that takes none, would fail every later call."""
    mended: list[Entry] = []
    for entry in entries:
        if not isinstance(entry, Assistant) and entry.images:
            entry = replace(entry, text=f"{entry.text}\n[{_IMAGE_LEFT_OUT}]", images=())
        mended.append(entry)
    return MendedHistory(mended, _IMAGE_LEFT_OUT)


def _without_unanswered(entries: Sequence[Entry]) -> MendedHistory:
    """Leaves out what came after the model's last reply, except the request that is waiting.

    The server has never taken those entries, so any of them may be what it objects to.
    """
    answered_count = _count_answered(entries)
    emptied_results = [
        ToolResult(entry.call_id, f"[{_RESULT_LEFT_OUT}]", failed=True)
        for entry in entries[answered_count:]
        if isinstance(entry, ToolResult)
    ]
    mended = [*entries[:answered_count], *emptied_results]
    if isinstance(entries[-1], User):
        if emptied_results:
            mended.append(NO_ANSWER)  # closes the call that those results belong to
        mended.append(entries[-1])
    return MendedHistory(mended, _RESULT_LEFT_OUT if emptied_results else _MESSAGE_LEFT_OUT)


def _count_answered(entries: Sequence[Entry]) -> int:
    """Counts the entries up to and including the model's last reply."""
    for index in reversed(range(len(entries))):
        if isinstance(entries[index], Assistant) and entries[index] != NO_ANSWER:
            return index + 1
    return 0
