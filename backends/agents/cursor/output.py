"""Reads what Cursor prints in one-shot mode: one record on each line."""

from __future__ import annotations

from collections.abc import Iterator

from backends.answer import Answer
from backends.cli.acp.tool_calls import named_tool_state
from backends.cli.records import Json
from backends.cli.spec import Output
from backends.cli.tool_states import subagent_state
from backends.errors import error_result
from backends.types import (
    BackendEventResult,
    Event,
    SessionStarted,
    TextDelta,
    ToolState,
    ToolStatus,
    Usage,
)


def parse(output: Output) -> BackendEventResult:
    session_id = _session_id(output.records)
    endings = [record for record in output.records if record.get("type") == "result"]
    if not endings:
        # It may refuse to start in plain text, and still exit 0.
        plain_text = "" if output.records else output.stdout
        problem = output.stderr or plain_text or "Cursor printed no answer."
        return error_result(problem, session_id=session_id)
    ending = endings[-1]
    if ending.get("is_error"):
        return error_result(ending.get("result") or output.stderr, session_id=session_id)
    # Its own `result` runs every message together, remarks between tool calls included.
    text = _answer(output.records) or ending.get("result") or ""
    return BackendEventResult(text, session_id, usage=_usage(ending.get("usage")))


def events(record: Json) -> Iterator[Event]:
    match record["type"]:
        case "system":
            yield SessionStarted(record["session_id"])
        case "assistant":
            yield TextDelta(_text(record))
        case "tool_call":
            yield from _tool_states(record)


def _tool_states(record: Json) -> Iterator[ToolState]:
    """Reads the tool call, which lies under a key that names its tool, such as `shellToolCall`."""
    for key, tool_call in record["tool_call"].items():
        if not (key.endswith("ToolCall") or key == "function"):
            continue
        status = _status(record, tool_call)
        name = tool_call.get("name") or key.removesuffix("ToolCall")
        state = named_tool_state(record["call_id"], name, tool_call.get("args"), status)
        if key == "taskToolCall":
            state = subagent_state(state.id, tool_call["args"].get("description"), status)
        yield state


def _status(record: Json, tool_call: Json) -> ToolStatus:
    if record["subtype"] != "completed":
        return ToolStatus.RUNNING
    result = tool_call.get("result") or {}
    return ToolStatus.DONE if "success" in result else ToolStatus.FAILED


def _session_id(records: list[Json]) -> str | None:
    ids = [record["session_id"] for record in records if record.get("session_id")]
    return ids[0] if ids else None


def _answer(records: list[Json]) -> str:
    answer = Answer()
    for record in records:
        if record.get("type") == "tool_call":
            answer.end_passage()
        elif record.get("type") == "assistant":
            answer.add(_text(record))
    return answer.text()


def _text(record: Json) -> str:
    return "".join(block.get("text", "") for block in record["message"]["content"])


def _usage(counts: Json | None) -> Usage | None:
    if not counts:
        return None
    cached = counts.get("cacheReadTokens", 0)
    return Usage(
        prompt_tokens=counts.get("inputTokens", 0) + cached + counts.get("cacheWriteTokens", 0),
        completion_tokens=counts.get("outputTokens", 0),
        cached_tokens=cached,
    )
