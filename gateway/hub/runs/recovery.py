"""Whether a turn whose run was lost may simply run again."""

from __future__ import annotations

from collections.abc import Sequence

from gateway.hub.output.render import tool_line
from gateway.model.runner import Job, ToolRecord

_MOST_CRASHES = 2


def why_ask_first(job: Job, tool_calls: Sequence[ToolRecord], crashes: int) -> str:
    """Empty if running it again is safe. `tool_calls` are the lost run's."""
    under_way = [record.call for record in tool_calls if record.may_be_acting]
    if under_way:
        listed = "".join(f"\n- {tool_line(tool_call)}" for tool_call in under_way)
        return f"This was under way, and may or may not have taken effect:\n{listed}"
    if job is Job.UNDO:
        return "Look at `!diff` first: the undo may have been done."
    if crashes >= _MOST_CRASHES:  # the turn itself may be what causes them
        return "That has now happened twice, so it waits for a person."
    return ""
