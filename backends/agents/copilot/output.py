"""Reads what Copilot prints in one-shot mode: one event on each line."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from backends.agents.copilot.records import coming_retry, model_usage
from backends.answer import compose_answer
from backends.cli.acp.tool_calls import named_server_tool, named_tool_state
from backends.cli.records import Json, json_record
from backends.cli.spec import Output
from backends.cli.tool_states import UNNAMED_TASK, status_update, subagent_state
from backends.errors import error_result
from backends.types import (
    BackendEventResult,
    ErrorKind,
    Event,
    TextDelta,
    ToolState,
    ToolStatus,
    Usage,
)
from backends.usage import total_usage


def parse(output: Output) -> BackendEventResult:
    if "No session, task, or name matched" in output.stderr:
        return error_result(output.stderr, ErrorKind.SESSION_LOST)
    ending = _last_event(output, "result")
    usage = _usage(json_record(output.scratch) or {})
    if ending.get("exitCode") != 0:
        error = _last_event(output, "session.error")
        failure = error_result(
            error.get("message") or output.stderr or "Copilot printed no answer.",
            session_id=ending.get("sessionId"),
            status=error.get("statusCode"),
        )
        return replace(failure, usage=usage)
    messages = _main_agent_events(output, "assistant.message")
    passages = [message["content"] for message in messages if message.get("content")]
    return BackendEventResult(compose_answer(passages), ending["sessionId"], usage=usage)


def events(record: Json) -> Iterator[Event]:
    data = record.get("data") or {}
    from_subagent = bool(record.get("agentId"))
    match record["type"]:
        case "assistant.message_delta" if not from_subagent:
            yield TextDelta(data["deltaContent"])
        case "tool.execution_start" if data["toolName"] == "task":
            yield subagent_state(data["toolCallId"], data["arguments"].get("description"))
        case "tool.execution_start":
            state = _started_tool(data)
            yield replace(state, by_subagent=UNNAMED_TASK) if from_subagent else state
        case "tool.execution_complete":
            status = ToolStatus.DONE if data.get("success") else ToolStatus.FAILED
            yield status_update(data["toolCallId"], status)
        case "model.call_failure":
            yield from coming_retry(data)


def _started_tool(data: Json) -> ToolState:
    tool_call_id, arguments = data["toolCallId"], data.get("arguments")
    if server := data.get("mcpServerName"):
        return named_server_tool(tool_call_id, server, data["mcpToolName"], arguments)
    return named_tool_state(tool_call_id, data["toolName"], arguments)


def _main_agent_events(output: Output, event_type: str) -> list[Json]:
    """The data of each event of that type. A `result` has its fields at the top instead."""
    return [
        record.get("data", record)
        for record in output.records
        if record.get("type") == event_type and not record.get("agentId")
    ]


def _last_event(output: Output, event_type: str) -> Json:
    found = _main_agent_events(output, event_type)
    return found[-1] if found else {}


def _usage(usage_file: Json) -> Usage | None:
    models = usage_file.get("modelMetrics")
    if not models:
        return None
    return total_usage(model_usage(metrics["usage"], name) for name, metrics in models.items())
