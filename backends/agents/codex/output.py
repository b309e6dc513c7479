"""What `codex exec` prints, as events and as a result."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from backends.agents.codex import records as wire
from backends.agents.codex import transcripts
from backends.agents.codex.errors import SESSION_LOST, explain
from backends.agents.codex.settings import codex_home
from backends.answer import compose_answer
from backends.cli.records import Json, json_record, subagent
from backends.cli.spec import LaunchContext, Output
from backends.errors import error_result
from backends.types import (
    BackendEventResult,
    ErrorKind,
    Event,
    Retrying,
    SessionStarted,
    ToolState,
    ToolStatus,
    Usage,
)


def note_start(context: LaunchContext) -> None:
    """Leave word for `parse`, which sees no context, of where and when this run writes."""
    run = {"home": str(codex_home(context.env)), "started": time.time()}
    context.scratch.write_text(json.dumps(run))


def events(record: Json) -> Iterator[Event]:
    match record:
        case {"type": "thread.started", "thread_id": str(thread)}:
            yield SessionStarted(thread)
        case {"type": "error", "message": str(message)} if message.startswith("Reconnecting"):
            yield Retrying(explain(record).error_kind or ErrorKind.FAILED, message)
        case {"type": "item.completed", "item": {"type": "collab_tool_call"} as item}:
            yield from _subagent_states(item)
        case {"item": dict(item)} if state := wire.tool_state(item):
            yield state


def parse(output: Output) -> BackendEventResult:
    result = error_result(f"Codex ended without finishing its turn.\n{output.stderr}")
    thread: str | None = None
    messages: list[Json] = []
    total: Json | None = None
    delegated = False
    for record in output.records:
        match record:
            case {"type": "thread.started", "thread_id": str(started)}:
                thread = started
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str()}}:
                messages.append(record["item"])
            case {"item": {"type": "collab_tool_call"}}:
                delegated = True
            case {"type": "turn.completed"}:
                result, total = BackendEventResult(_answer(messages)), record.get("usage")
            case {"type": "turn.failed", "error": {"message": str()} as error}:
                result = explain(error)
    if thread is None:
        lost = SESSION_LOST.search(output.stderr)
        return error_result(output.stderr, ErrorKind.SESSION_LOST) if lost else result
    usage = output.share(thread, _usage(total), None) if total else None
    result = replace(result, session_id=thread, usage=usage)
    if run := json_record(output.scratch):
        home = Path(run["home"])
        result = replace(result, context=transcripts.context_fill(home, thread))
        for agent in transcripts.subagents(home, thread, run["started"]) if delegated else ():
            result = _with_subagent(result, agent, output)
    return result


def _answer(messages: list[Json]) -> str:
    """A message that the model sent on its way is printed just as its final one is.

    So it can be told apart only now, and goes at the head of the answer.
    """
    notes: list[str] = []
    passages: list[str] = []
    for message in messages:
        is_note = message.get("phase") == "final_answer" and message is not messages[-1]
        (notes if is_note else passages).append(message["text"])
    return "\n\n".join([*notes, compose_answer(passages)])


def _subagent_states(item: Json) -> Iterator[ToolState]:
    for thread in item["receiver_thread_ids"]:
        status = item["agents_states"].get(thread, {}).get("status")
        if ended := wire.ENDED_SUBAGENT.get(status):
            yield ToolState(id=thread, name="", status=ended)
        elif item["tool"] in ("spawn_agent", "send_input", "followup_task"):
            yield subagent(thread, wire.task_title(item.get("prompt")), ToolStatus.RUNNING)


def _with_subagent(
    result: BackendEventResult, record: transcripts.SubagentRecord, output: Output
) -> BackendEventResult:
    if record.total:
        spent = output.share(record.thread_id, _usage(record.total), None)
        result = replace(result, usage=wire.summed([result.usage or Usage(), spent]))
    if not (record.finished or result.is_error):
        warning = f"The sub-agent `{record.name}` was stopped before it had finished."
        result = replace(result, response_text=f"{result.response_text}\n\n{warning}")
    return result


def _usage(counts: Json) -> Usage:
    return Usage(
        prompt_tokens=counts.get("input_tokens", 0),
        completion_tokens=counts.get("output_tokens", 0),
        cached_tokens=counts.get("cached_input_tokens", 0),
    )
