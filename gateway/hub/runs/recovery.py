"""Whether a turn whose run was lost may simply run again."""

from __future__ import annotations

from collections.abc import Sequence

from gateway.hub.output.render import tool_line
from gateway.model.runner import ToolRecord

_MOST_CRASHES = 2


def why_ask_first(
    tool_calls: Sequence[ToolRecord], crashes: int, *, is_automatic: bool = False
) -> str:
    """Empty if running it again is safe. `tool_calls` are the lost run's."""
    # The next run learns from the remote whether a push of ours has happened.
    under_way = [each.call for each in tool_calls if each.may_be_acting and not _is_our_push(each)]
    # Nobody watches an automatic fix. Its agent is told what was cut short, and goes on.
    if under_way and not is_automatic:
        listed = "".join(f"\n- {tool_line(tool_call)}" for tool_call in under_way)
        return f"This was under way, and may or may not have taken effect:\n{listed}"
    if crashes >= _MOST_CRASHES:  # the turn itself may be what causes them
        return "That has now happened twice, so it waits for a person."
    return ""


def only_waited_to_push(tool_calls: Sequence[ToolRecord]) -> bool:
    """Such a run did nothing that could cause a crash, and its card may wait through many."""
    return any(_is_our_push(record) and record.verdict == "waiting" for record in tool_calls)


def _is_our_push(record: ToolRecord) -> bool:
    return record.call.name == "Publish" and record.call.id.startswith("publish")
