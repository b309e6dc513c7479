"""Reads events and the result from what `codex exec` prints."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from backends.agents.codex import transcripts
from backends.agents.codex.errors import SESSION_LOST, failure_result
from backends.agents.codex.items import SUBAGENT_ENDINGS, task_title, tool_state
from backends.answer import compose_answer
from backends.cli.records import Json
from backends.cli.spec import Output, Share
from backends.cli.tool_states import status_update, subagent_state
from backends.errors import error_result
from backends.types import (
    BackendEventResult,
    ErrorKind,
    Event,
    Retrying,
    SessionStarted,
    ToolState,
    Usage,
)
from backends.usage import total_usage

_TOOLS_THAT_GIVE_WORK = ("spawn_agent", "send_input", "followup_task")


@dataclass
class _Printed:
    """What the records of one call come to."""

    result: BackendEventResult
    thread_id: str | None = None
    messages: list[Json] = field(default_factory=list)
    running_total: Json | None = None  # the thread's tokens since it began


def events(record: Json) -> Iterator[Event]:
    match record:
        case {"type": "thread.started", "thread_id": str(thread_id)}:
            yield SessionStarted(thread_id)
        case {"type": "error", "message": str(message)} if message.startswith("Reconnecting"):
            yield Retrying(failure_result(record).error_kind or ErrorKind.FAILED, message)
        case {"type": "item.completed", "item": {"type": "collab_tool_call"} as item}:
            yield from _subagent_states(item)
        case {"item": dict(item)}:
            if state := tool_state(item):
                yield state


def parse(output: Output) -> BackendEventResult:
    printed = _read_records(output)
    thread_id = printed.thread_id
    if thread_id is None:
        if SESSION_LOST.search(output.stderr):
            return error_result(output.stderr, ErrorKind.SESSION_LOST)
        return printed.result
    result = replace(printed.result, session_id=thread_id)
    if printed.running_total:
        result = replace(result, usage=output.share(thread_id, _usage(printed.running_total), None))

    context, subagents = transcripts.read_summary(output.transcript)
    result = replace(result, context=context)
    for agent in subagents:
        result = _with_subagent(result, agent, output.share)
    return result


def _read_records(output: Output) -> _Printed:
    printed = _Printed(error_result(f"Codex ended without finishing its turn.\n{output.stderr}"))
    for record in output.records:
        match record:
            case {"type": "thread.started", "thread_id": str(thread_id)}:
                printed.thread_id = thread_id
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str()}}:
                printed.messages.append(record["item"])
            case {"type": "turn.completed"}:
                printed.result = BackendEventResult(_answer(printed.messages))
                printed.running_total = record.get("usage")
            case {"type": "turn.failed", "error": {"message": str()} as error}:
                printed.result = failure_result(error)
    return printed


def _answer(messages: list[Json]) -> str:
    """The notes that the model sent to people as it worked, and then its answer.

    Codex prints such a note just as it prints the final message. Only a later message shows that
    it was a note, so it cannot be passed on at once.
    """
    notes: list[str] = []
    passages: list[str] = []
    for message in messages:
        if message.get("phase") == "final_answer" and message is not messages[-1]:
            notes.append(message["text"])
        else:
            passages.append(message["text"])
    return "\n\n".join([*notes, compose_answer(passages)])


def _subagent_states(item: Json) -> Iterator[ToolState]:
    for thread_id in item["receiver_thread_ids"]:
        status = item["agents_states"].get(thread_id, {}).get("status")
        if status in SUBAGENT_ENDINGS:
            yield status_update(thread_id, SUBAGENT_ENDINGS[status])
        elif item["tool"] in _TOOLS_THAT_GIVE_WORK:
            yield subagent_state(thread_id, task_title(item.get("prompt")))


def _with_subagent(
    result: BackendEventResult, agent: transcripts.SubagentRecord, share: Share
) -> BackendEventResult:
    """Adds the sub-agent's tokens, and a warning if Codex exited while it was at work."""
    if agent.running_total:
        spent = share(agent.thread_id, _usage(agent.running_total), None)
        result = replace(result, usage=total_usage([result.usage or Usage(), spent]))
    if not agent.finished and not result.is_error:
        warning = f"The sub-agent `{agent.name}` was stopped before it had finished."
        result = replace(result, response_text=f"{result.response_text}\n\n{warning}")
    return result


def _usage(counts: Json) -> Usage:
    return Usage(
        prompt_tokens=counts.get("input_tokens", 0),
        completion_tokens=counts.get("output_tokens", 0),
        cached_tokens=counts.get("cached_input_tokens", 0),
    )
