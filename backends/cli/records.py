"""Reads the JSON records that agent CLIs print, and the tool calls that they describe."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from backends.types import ToolKind, ToolState, ToolStatus

Json = dict[str, Any]


def subagent(call_id: str, task: str, status: ToolStatus = ToolStatus.RUNNING) -> ToolState:
    """Starting one has no effect of its own, since each of its calls is judged."""
    return ToolState(
        id=call_id,
        name="Agent",
        kind=ToolKind.THINK,
        status=status,
        detail=task,
        starts_subagent=True,
    )


def merged(earlier: ToolState | None, update: ToolState) -> ToolState:
    """A state with no name only changes the status of the earlier one."""
    return replace(earlier, status=update.status) if earlier and not update.name else update


def json_record(line: str | bytes) -> Json | None:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def json_records(text: str) -> list[Json]:
    """Each object that starts a line, indented or not, with arrays opened and noise skipped."""
    records: list[Json] = []
    decoder = json.JSONDecoder()
    # In pieces, since a failure costs as much as all the text before it.
    for piece in re.split(r"\n(?=[{\[])", text):
        with suppress(ValueError, RecursionError):
            value, _ = decoder.raw_decode(piece)
            values = value if isinstance(value, list) else [value]
            records += [each for each in values if isinstance(each, dict)]
    return records
