"""Histories with less in them, for a server that will not take the whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from backends.direct.history import NO_ANSWER, Assistant, Entry, User
from backends.tools.calls import ToolResult

_IMAGE = "An image was left out, since the model's server rejected the request with it."
_RESULT = "The result of a tool call was left out, since the model's server rejected it."
_MESSAGE = "An earlier, unanswered message was left out, since the model's server rejected it."
_CALLS = "[Tool calls were made here, and have been left out. Check their effects before going on.]"


@dataclass(frozen=True)
class MendedHistory:
    entries: list[Entry]
    note: str = ""  # what people are told, if the server takes it


def without_reasoning(entries: Sequence[Entry]) -> MendedHistory:
    """Reasoning is signed for the prompt, tools and messages before it, and those can change."""
    return MendedHistory(
        [each.plain() if isinstance(each, Assistant) else each for each in entries]
    )


def without_images(entries: Sequence[Entry]) -> MendedHistory:
    """A model without sight, or one bad image, would otherwise fail every later turn."""
    mended: list[Entry] = []
    for entry in entries:
        if not isinstance(entry, Assistant) and entry.images:
            entry = replace(entry, text=f"{entry.text}\n[{_IMAGE}]", images=())
        mended.append(entry)
    return MendedHistory(mended, _IMAGE)


def without_untried(entries: Sequence[Entry]) -> MendedHistory:
    """Less what the server has never taken, except a request that is waiting for its answer."""
    answered = _answered(entries)
    results = [
        ToolResult(entry.call_id, f"[{_RESULT}]", failed=True)
        for entry in entries[answered:]
        if isinstance(entry, ToolResult)
    ]
    mended = [*entries[:answered], *results]
    if isinstance(entries[-1], User):
        mended += [NO_ANSWER, entries[-1]] if results else [entries[-1]]
    return MendedHistory(mended, _RESULT if results else _MESSAGE)


def as_last_taken(entries: Sequence[Entry]) -> list[Entry]:
    """Up to the model's last reply. Its calls go too, since they cannot stand without results."""
    kept = list(entries[: _answered(entries)])
    if kept and isinstance(kept[-1], Assistant) and kept[-1].calls:
        kept[-1] = Assistant(_CALLS)
    return kept


def _answered(entries: Sequence[Entry]) -> int:
    """How many entries there are, up to and including the model's last reply."""
    for index in reversed(range(len(entries))):
        if isinstance(entries[index], Assistant) and entries[index] != NO_ANSWER:
            return index + 1
    return 0
