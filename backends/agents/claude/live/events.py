"""Translates the records of one live call to Claude Code into events."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from backends.agents.claude.tools import SUBAGENT_TASK_TYPES, WORKFLOW_TASK_TYPE, tool_states
from backends.agents.claude.usage import token_usage
from backends.cli.records import Json
from backends.cli.tool_states import UNNAMED_TASK, subagent_state, updated_state
from backends.errors import BAD_JSON_ERRORS, classify, reset_notice
from backends.types import (
    ErrorKind,
    Event,
    Retrying,
    Spent,
    TextDelta,
    ToolState,
    ToolStatus,
    Usage,
)
from backends.usage import total_usage


class EventTranslator:
    """Follows the text, tool calls, sub-agents and tokens of one call."""

    def __init__(self) -> None:
        self.has_delegated = False  # a sub-agent was started
        self.reset_notice = ""  # says when an exhausted rate limit resets
        self._tool_states: dict[str, ToolState] = {}  # by the tool call's id
        # The id of the tool call that stands for each sub-agent at work in the background.
        self._background_tool_calls: dict[str, str] = {}  # by the sub-agent's id
        self._subagent_tasks: dict[str, str] = {}  # by the sub-agent's id
        self._latest_workflow = UNNAMED_TASK  # the task of the workflow that started last
        self._usage_by_request: dict[str, Usage] = {}
        self._streaming_message: Json = {}  # the main agent's
        self._has_spoken = False

    def translate(self, record: Json) -> list[Event]:
        """The events that a record stands for. One that cannot be read gives none."""
        with suppress(*BAD_JSON_ERRORS):
            match record:
                case {"type": "stream_event"} if not record.get("parent_tool_use_id"):
                    return self._on_stream_event(record["event"])
                case {"subtype": "api_retry"}:
                    return [self._retrying(record)]
                case {"type": "rate_limit_event", "rate_limit_info": limit}:
                    self._on_rate_limit(limit)
                case {"subtype": "task_started"} if record["task_type"] in SUBAGENT_TASK_TYPES:
                    return self._on_subagent_started(record)
                case {"subtype": "task_progress", "workflow_progress": steps}:
                    return self._on_workflow_progress(record, steps)
                case {"subtype": "task_notification"} if self._is_in_background(record["task_id"]):
                    return self._on_subagent_ended(record)
                case {"type": "assistant" | "user"}:
                    return self._on_message(record)
        return []

    def task_of_requester(self, control_request: Json) -> str:
        """The task of the sub-agent that a request comes from. Empty for the main agent.

        A workflow reports its agents in batches, so one may ask before we have heard of it.
        """
        match control_request:
            case {"request": {"agent_id": agent_id}} if agent_id:
                return self._subagent_tasks.get(str(agent_id), self._latest_workflow)
        return ""

    def _on_stream_event(self, event: Json) -> list[Event]:
        match event:
            case {"type": "message_start", "message": message}:
                self._streaming_message = message
            case {"type": "content_block_start", "content_block": {"type": "text"}}:
                if self._has_spoken:
                    return [TextDelta("\n\n")]
            case {"delta": {"type": "text_delta", "text": text}}:
                self._has_spoken = True
                return [TextDelta(text)]
            case {"type": "message_delta", "usage": closing_counts}:
                # A count that is empty here was given as the message started.
                updated = {key: count for key, count in closing_counts.items() if count}
                counts = self._streaming_message["usage"] | updated
                return [self._count_request(self._streaming_message["id"], counts)]
        return []

    def _on_message(self, record: Json) -> list[Event]:
        # The tool call that starts a background sub-agent returns at once. It is shown as running
        # until the sub-agent ends.
        still_running = self._background_tool_calls.values()
        states = [state for state in tool_states(record) if state.id not in still_running]
        events: list[Event] = [self._track(state) for state in states]
        message = record["message"]
        # A sub-agent's messages are not streamed, so their tokens are counted here.
        if record.get("parent_tool_use_id") and "usage" in message:
            events.append(self._count_request(message["id"], message["usage"]))
        return events

    def _on_subagent_started(self, record: Json) -> list[Event]:
        self.has_delegated = True
        agent_id = record["task_id"]
        task = record.get("description") or UNNAMED_TASK
        self._subagent_tasks[agent_id] = task
        if record["task_type"] == WORKFLOW_TASK_TYPE:
            self._latest_workflow = task
        if record.get("is_backgrounded") is False:
            return []  # its tool call lasts as long as it does
        state = self._tool_states.get(record.get("tool_use_id", ""))
        # It is a workflow, or an earlier sub-agent that has been given new work.
        if not state or not state.starts_subagent:
            state = subagent_state(agent_id, task)
        self._background_tool_calls[agent_id] = state.id
        return [self._track(replace(state, status=ToolStatus.RUNNING))]

    def _on_subagent_ended(self, record: Json) -> list[Event]:
        tool_call_id = self._background_tool_calls.pop(record["task_id"])
        status = ToolStatus.DONE if record["status"] == "completed" else ToolStatus.FAILED
        return [self._track(replace(self._tool_states[tool_call_id], status=status))]

    def _on_workflow_progress(self, record: Json, steps: list[Json]) -> list[Event]:
        tasks = {step["agentId"]: step["label"] for step in steps if "agentId" in step}
        self._subagent_tasks.update(tasks)
        # The messages of a workflow's agents are not shown to us. Until it ends, this one figure
        # is all that we know of its tokens.
        counts = {"input_tokens": record["usage"]["total_tokens"]}
        return [self._count_request(record["task_id"], counts)]

    def _on_rate_limit(self, limit: Json) -> None:
        is_exhausted = limit["status"] == "rejected"
        self.reset_notice = reset_notice(limit["resetsAt"]) if is_exhausted else ""

    def _is_in_background(self, agent_id: str) -> bool:
        return agent_id in self._background_tool_calls

    def _track(self, update: ToolState) -> ToolState:
        """Takes in news of a tool call, and returns its whole state."""
        state = updated_state(self._tool_states.get(update.id), update)
        self._tool_states[state.id] = state
        return state

    def _count_request(self, request_id: str, counts: Json) -> Spent:
        """Notes a model request's latest counts, and returns what the call has used so far."""
        numbers = {key: count for key, count in counts.items() if isinstance(count, int)}
        self._usage_by_request[request_id] = token_usage(numbers)
        total = total_usage(self._usage_by_request.values())
        return Spent(replace(total, model=self._streaming_message.get("model")))

    def _retrying(self, record: Json) -> Retrying:
        if status := record.get("error_status"):
            error = str(record.get("error") or "")
            cause = f"{status} {error}"
            kind = classify(error, status)
        else:
            cause = "no connection"
            kind = ErrorKind.UNAVAILABLE
        delay_seconds = (record.get("retry_delay_ms") or 0) / 1000
        message = f"Claude's API failed ({cause}). Trying again in {delay_seconds:.0f} s."
        return Retrying(kind, f"{message} {self.reset_notice}".strip())
