"""Turns the records of one live Claude Code turn into events."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace

from backends.agents.claude import records as wire
from backends.cli.records import Json, merged, subagent
from backends.errors import BAD_JSON_ERRORS, classify, reset_time
from backends.types import (
    BackendEventResult,
    ErrorKind,
    Event,
    Retrying,
    Spent,
    TextDelta,
    ToolState,
    ToolStatus,
)

_AGENT_TASKS = ("local_agent", "local_workflow")  # the others are shells, which outlive the turn


class Progress:
    def __init__(self) -> None:
        self.delegated = False  # a sub-agent was started, so the first result may not be the last
        self._calls: dict[str, ToolState] = {}
        self._background: dict[str, str] = {}  # the call of each sub-agent at work, by task id
        self._tasks: dict[str, str] = {}  # what each sub-agent was asked, by its id
        self._counts: dict[str, dict[str, int]] = {}  # the tokens of each model request, by its id
        self._current: Json = {}  # the main agent's message that is being streamed
        self._spoke = False
        self._reset = ""

    def events(self, record: Json) -> list[Event]:
        with suppress(*BAD_JSON_ERRORS):
            match record:
                case {"type": "stream_event"} if not record.get("parent_tool_use_id"):
                    return self._streamed(record["event"])
                case {"subtype": "api_retry"}:
                    return [self._retrying(record)]
                case {"type": "rate_limit_event", "rate_limit_info": limit}:
                    exhausted = limit["status"] == "rejected"
                    self._reset = reset_time(limit["resetsAt"]) if exhausted else ""
                case {"subtype": "task_started"} if record["task_type"] in _AGENT_TASKS:
                    return self._subagent_started(record)
                case {"subtype": "task_progress", "workflow_progress": steps}:
                    return self._workflow_went_on(record, steps)
                case {"subtype": "task_notification"} if record["task_id"] in self._background:
                    return self._subagent_ended(record)
                case {"type": "assistant" | "user"}:
                    return self._message(record)
        return []

    def subagent_asking(self, record: Json) -> str:
        """The task of the sub-agent that a request comes from. Empty for the main agent."""
        request = record.get("request")
        agent_id = request.get("agent_id") if isinstance(request, dict) else None
        return self._tasks.get(str(agent_id), wire.UNNAMED_TASK) if agent_id else ""

    def explain(self, result: BackendEventResult) -> BackendEventResult:
        if result.error_kind is ErrorKind.RATE_LIMIT and self._reset:
            return replace(result, response_text=f"{result.response_text}\n{self._reset}")
        return result

    def _message(self, record: Json) -> list[Event]:
        # A background sub-agent's call returns at once, while the sub-agent works on.
        at_work = self._background.values()
        states = [state for state in wire.tool_states(record) if state.id not in at_work]
        events: list[Event] = [self._track(state) for state in states]
        message = record["message"]
        if record.get("parent_tool_use_id") and "usage" in message:  # it is not streamed
            events.append(self._spent(message["id"], message["usage"]))
        return events

    def _track(self, state: ToolState) -> ToolState:
        state = self._calls[state.id] = merged(self._calls.get(state.id), state)
        return state

    def _subagent_started(self, record: Json) -> list[Event]:
        self.delegated = True
        task_id, task = record["task_id"], record.get("description") or wire.UNNAMED_TASK
        self._tasks[task_id] = task
        if record.get("is_backgrounded") is False:
            return []
        call = self._calls.get(record.get("tool_use_id", ""))
        if not call or not call.starts_subagent:  # a workflow, or new work for an earlier one
            call = subagent(task_id, task)
        self._background[task_id] = call.id
        return [self._track(replace(call, status=ToolStatus.RUNNING))]

    def _subagent_ended(self, record: Json) -> list[Event]:
        call = self._calls[self._background.pop(record["task_id"])]
        status = ToolStatus.DONE if record["status"] == "completed" else ToolStatus.FAILED
        return [self._track(replace(call, status=status))]

    def _workflow_went_on(self, record: Json, steps: list[Json]) -> list[Event]:
        """Its agents' messages are not shown to us, so until it ends there is only this count."""
        self._tasks.update({step["agentId"]: step["label"] for step in steps if "agentId" in step})
        return [self._spent(record["task_id"], {"input_tokens": record["usage"]["total_tokens"]})]

    def _streamed(self, event: Json) -> list[Event]:
        match event:
            case {"type": "message_start", "message": message}:
                self._current = message
            case {"type": "content_block_start", "content_block": {"type": "text"}} if self._spoke:
                return [TextDelta("\n\n")]
            case {"delta": {"type": "text_delta", "text": text}}:
                self._spoke = True
                return [TextDelta(text)]
            case {"type": "message_delta", "usage": usage}:
                final = {key: count for key, count in usage.items() if count}
                return [self._spent(self._current["id"], self._current["usage"] | final)]
        return []

    def _spent(self, request_id: str, usage: Json) -> Spent:
        self._counts[request_id] = {key: n for key, n in usage.items() if isinstance(n, int)}
        total: Counter[str] = Counter()
        for counts in self._counts.values():
            total.update(counts)
        return Spent(replace(wire.tokens(dict(total)), model=self._current.get("model")))

    def _retrying(self, record: Json) -> Retrying:
        status, error = record.get("error_status"), str(record.get("error") or "")
        what = f"{status} {error}" if status else "no connection"
        wait = (record.get("retry_delay_ms") or 0) / 1000
        message = f"Claude's API failed ({what}). Trying again in {wait:.0f} s. {self._reset}"
        kind = classify(error, status) if status else ErrorKind.UNAVAILABLE
        return Retrying(kind, message.strip())
