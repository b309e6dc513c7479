"""Reads the JSON records that agent CLIs print, and the tool calls that they describe."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from backends.types import Question, ToolKind, ToolState, ToolStatus

Json = dict[str, Any]

UNNAMED_TASK = "a task"  # shown for a sub-agent whose task we do not know

_BREAK_BEFORE_A_VALUE = re.compile(r"\n(?=[{\[])")


def subagent(tool_call_id: str, task: str, status: ToolStatus = ToolStatus.RUNNING) -> ToolState:
    """The tool call that starts a sub-agent.

    It counts as having no effect, since each of the sub-agent's own tool calls is judged.
    """
    return ToolState(
        id=tool_call_id,
        name="Agent",
        kind=ToolKind.THINK,
        status=status,
        detail=task,
        starts_subagent=True,
    )


def with_options(text: str, options: list[Json] | None) -> Question:
    """An agent's question. Each option has a `label`, and may have a `description`."""
    options = options or []
    descriptions = tuple(str(option.get("description") or "") for option in options)
    choices = tuple(option["label"] for option in options)
    return Question(text, choices, descriptions=descriptions if any(descriptions) else ())


def merged(earlier: ToolState | None, update: ToolState) -> ToolState:
    """A tool call's new state. An update with no name changes only the status."""
    if earlier and not update.name:
        return replace(earlier, status=update.status)
    return update


def json_record(line: str | bytes) -> Json | None:
    """The JSON object on the line. None if it holds anything else."""
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def json_records(text: str) -> list[Json]:
    """Each JSON object that starts a line, however many lines it takes.

    An array gives the objects in it. Any other text is skipped.
    """
    records: list[Json] = []
    decoder = json.JSONDecoder()
    # A decoding error counts the lines before it, so on the whole text many would be quadratic.
    for piece in _BREAK_BEFORE_A_VALUE.split(text):
        with suppress(ValueError, RecursionError):
            value, _ = decoder.raw_decode(piece)
            values = value if isinstance(value, list) else [value]
            records += [each for each in values if isinstance(each, dict)]
    return records
