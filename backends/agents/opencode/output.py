"""Reads what OpenCode prints in one-shot mode: its own records, and our plug-in's among them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from backends.agents.opencode.records import RETRY_METHOD, STEP_METHOD, retry_event, step_usage
from backends.answer import Answer
from backends.cli.acp.tool_calls import named_server_tool, named_tool_state
from backends.cli.records import Json
from backends.cli.spec import Output
from backends.cli.tool_states import subagent_state
from backends.errors import error_result
from backends.toolbox import SERVER_NAME
from backends.types import (
    BackendEventResult,
    ContextFill,
    ErrorKind,
    Event,
    SessionStarted,
    TextDelta,
    ToolState,
    ToolStatus,
    Usage,
)
from backends.usage import total_usage

_OUR_TOOLS = f"{SERVER_NAME}_"  # how their names begin


def parse(output: Output) -> BackendEventResult:
    if "Session not found" in output.stderr:
        return error_result(output.stderr, ErrorKind.SESSION_LOST)
    own_records = [record for record in output.records if "sessionID" in record]
    if not own_records:
        return error_result(output.stderr or "OpenCode printed no answer.")
    session_id = own_records[0]["sessionID"]
    steps = [record["part"] for record in own_records if record["type"] == "step_finish"]
    usage = _usage(steps, output.records)

    errors = [record["error"] for record in own_records if record["type"] == "error"]
    if errors:
        return replace(_result_of_error(errors[-1], session_id), usage=usage)
    if steps and steps[-1].get("reason") == "tool-calls":
        problem = f"OpenCode stopped after a refused tool call.\n{output.stderr}"
        return replace(error_result(problem, ErrorKind.FAILED, session_id), usage=usage)
    text = _answer(own_records)
    return BackendEventResult(text, session_id, usage=usage, context=_context_fill(steps))


def events(record: Json) -> Iterator[Event]:
    if record.get("method") == RETRY_METHOD:
        # OpenCode itself prints nothing until the model answers, not even the session's id.
        yield SessionStarted(record["params"]["sessionId"])
        yield retry_event(record["params"])
        return
    match record["type"]:
        case "step_start":
            yield SessionStarted(record["sessionID"])
        case "text":
            yield TextDelta(record["part"]["text"])
        case "tool_use":
            yield _tool_state(record["part"])


def _tool_state(part: Json) -> ToolState:
    """The final state of a tool call. OpenCode reports one only once it has ended."""
    reported = part["state"]
    status = ToolStatus.DONE if reported["status"] == "completed" else ToolStatus.FAILED
    if part["tool"] == "task":
        return subagent_state(str(part["callID"]), reported["input"].get("description"), status)
    if part["tool"].startswith(_OUR_TOOLS):
        tool = part["tool"].removeprefix(_OUR_TOOLS)
        state = named_server_tool(part["callID"], SERVER_NAME, tool, reported.get("input"))
        return replace(state, status=status)
    return named_tool_state(part["callID"], part["tool"], reported.get("input"), status)


def _result_of_error(error: Json, session_id: str) -> BackendEventResult:
    data = error.get("data") or {}
    message = str(data.get("message") or error.get("name"))
    if "Unexpected server error" in message:
        message += "\nAn unknown model gives this too: `opencode models` lists the valid ones."
    return error_result(message, session_id=session_id, status=data.get("statusCode"))


def _answer(records: list[Json]) -> str:
    """The answer. The texts of one step are the paragraphs of one passage."""
    answer = Answer()
    for record in records:
        if record["type"] == "text":
            separator = "\n\n" if answer.latest else ""
            answer.add(separator + record["part"]["text"])
        elif record["type"] == "step_finish":
            answer.end_passage()
    return answer.text()


def _usage(main_steps: list[Json], records: list[Json]) -> Usage | None:
    """The sum over all steps. The plug-in repeats the main agent's, so each id counts once."""
    plugin_steps = [record["params"] for record in records if record.get("method") == STEP_METHOD]
    steps_by_id = {
        step.get("id", position): step for position, step in enumerate(main_steps + plugin_steps)
    }
    if not steps_by_id:
        return None
    return total_usage(step_usage(step) for step in steps_by_id.values())


def _context_fill(steps: list[Json]) -> ContextFill | None:
    if not steps:
        return None
    tokens = step_usage(steps[-1]).total_tokens
    return ContextFill(tokens) if tokens else None
