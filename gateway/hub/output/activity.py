"""How a run's progress reads in chat."""

from __future__ import annotations

from collections.abc import Sequence

from backends.text import paragraphs
from backends.types import ToolState, ToolStatus
from gateway.model.connections import without_connections
from gateway.model.runner import Progress, ToolRecord
from gateway.text import code, escaped, plain
from gateway.tool_text.steps import step_of

WAITING_FOR_ANSWER = "**Waiting for an answer**"

_SHOWN_TOOL_CALLS = 4
_SHOWN_TAIL_CHARS = 400
_STATUS_MARKS = {ToolStatus.RUNNING: "…", ToolStatus.DONE: "✓", ToolStatus.FAILED: "✗"}


def activity(progress: Progress) -> str:
    """What a running turn is doing, short enough for one message on any platform."""
    if progress.blocked:
        heading = progress.blocked
    elif progress.requests:
        heading = WAITING_FOR_ANSWER
    else:
        heading = f"**{plain(progress.step or 'Working')}**"
    return paragraphs(heading, tool_lines(progress.tools), _quoted_tail(progress.text))


def _quoted_tail(text: str) -> str:
    tail = " ".join(text[-_SHOWN_TAIL_CHARS:].split())
    if not tail:
        return ""
    return f"> …{tail}" if len(text) > _SHOWN_TAIL_CHARS else f"> {tail}"


def tool_lines(records: Sequence[ToolRecord]) -> str:
    """The sub-agents that are at work, however long ago they began, and then the latest tools."""
    subagents = []
    others = []
    for record in without_connections(records):
        if record.call.starts_subagent and record.call.status is ToolStatus.RUNNING:
            subagents.append(record.call)
        else:
            others.append(record.call)

    lines = [tool_line(tool_call) for tool_call in subagents[:_SHOWN_TOOL_CALLS]]
    if len(subagents) > _SHOWN_TOOL_CALLS:
        lines.append(f"… and {len(subagents) - _SHOWN_TOOL_CALLS} more")
    lines += [tool_line(tool_call) for tool_call in others[-_SHOWN_TOOL_CALLS:]]
    return "\n".join(f"- {line}" for line in lines)


def tool_line(tool_call: ToolState, limit: int = 100) -> str:
    """Markdown, with a mark for its status. `in_words` gives the same as plain text."""
    mark = _STATUS_MARKS[tool_call.status]
    if tool_call.by_subagent and not tool_call.starts_subagent:
        mark += " ↳"
    step = step_of(tool_call, limit)
    return f"{mark} {escaped(step.action)} {code(step.target) if step.target else ''}".rstrip()
