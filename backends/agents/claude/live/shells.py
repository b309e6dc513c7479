"""Follows Claude Code's background shells, and keeps them from waking its model between calls.

When a shell ends or a monitor sees a line, Claude Code prompts its own model with a notification.
Like any prompt, that first passes a hook that we register. During a call we let it through, and
the model deals with it there. At other times we block it, which costs no request to the model.
A sub-agent's shell wakes that sub-agent instead, which is then held at a second hook and stopped.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from functools import partial

from backends.agents.claude.live.control import control_request, control_response
from backends.agents.claude.tools import SUBAGENT_TASK_TYPES
from backends.background import BackgroundTask
from backends.cli.live.task_list import TaskList, with_exit_code
from backends.cli.records import Json

_PROMPT_HOOK = "UserPromptSubmit"  # each event's name is also its callback's id
_SUBAGENT_HOOK = "SubagentStart"
_BLOCK = {"decision": "block", "reason": "No turn is under way."}
_NOTIFICATION = "<task-notification>"
_TASK_ID = re.compile(r"<task-id>([^<]+)</task-id>")
_EXIT_CODE = re.compile(r"exit code (-?\d+)\)?$")  # as a summary ends


class BackgroundShells:
    """Reports one session's background shells to the task list.

    It reads each record as it arrives, and not from the call's queue. Otherwise a hook could be
    judged after the end of the call that it came in.
    """

    def __init__(self, session_id: str, tasks: TaskList, send: Callable[[Json], None]) -> None:
        self._session_id = session_id
        self._tasks = tasks
        self._send = send
        self._on_responses: dict[str, Callable[[Json], None]] = {}  # by our request's id

        self._expected_prompt: str | None = None  # ours, until it has passed the hook
        self._is_in_call = False  # from then until the call's last result
        self._has_delegated = False
        self._commands: dict[str, str] = {}  # of this call, by the tool call's id

        # Each shell is in one of these, by its id, until the task list has been told of its end.
        self._in_foreground: dict[str, BackgroundTask] = {}
        self._in_background: dict[str, BackgroundTask] = {}
        self._ended_in_call: dict[str, tuple[BackgroundTask, str]] = {}  # with how it ended

    def register_hooks(self) -> None:
        hooks = {event: [{"hookCallbackIds": [event]}] for event in (_PROMPT_HOOK, _SUBAGENT_HOOK)}
        self._request({"subtype": "initialize", "hooks": hooks}, lambda _: None)

    def expect_prompt(self, prompt: str) -> None:
        """Notes a prompt that we are about to send, so that the hook lets it through."""
        self._expected_prompt = prompt

    def end_call(self) -> None:
        self._expected_prompt = None
        self._is_in_call = False
        self._has_delegated = False
        self._commands.clear()

    def intercept(self, record: Json) -> bool:
        """Reads a record. True if it is dealt with, and the call must not see it."""
        match record:
            case {"type": "control_request", "request": {"subtype": "hook_callback"}}:
                self._on_hook(record)
                return True
            case {"type": "control_response", "response": {"request_id": request_id}}:
                if on_response := self._on_responses.pop(request_id, None):
                    on_response(record["response"].get("response") or {})
                    return True
            case {"type": "assistant", "message": {"content": [*blocks]}}:
                self._note_commands(blocks)
            case {"subtype": "task_started", "task_type": kind} if kind in SUBAGENT_TASK_TYPES:
                if self._is_between_calls:
                    return True
                self._has_delegated = True
            case {"subtype": "task_started", "task_id": str()}:
                self._on_started(record)
            case {"subtype": "task_updated", "task_id": str(), "patch": {"is_backgrounded": True}}:
                self._move_to_background(record["task_id"])
            case {"subtype": "task_notification", "task_id": str()}:
                self._on_ended(record)
            case {"type": "result"} if not self._has_delegated:
                self._is_in_call = False
            case {"subtype": "session_state_changed", "state": "idle"}:
                self._on_idle()
        return False

    @property
    def _is_between_calls(self) -> bool:
        return not self._is_in_call and self._expected_prompt is None

    def _on_hook(self, record: Json) -> None:
        def answer(verdict: Json) -> None:
            self._send(control_response(record, verdict))

        match record["request"].get("input"):
            case {"prompt": str(prompt)} if record["request"]["callback_id"] == _PROMPT_HOOK:
                answer({} if self._admits(prompt.strip()) else _BLOCK)
            case {"agent_id": str(agent_id)} if self._is_between_calls:
                self._request({"subtype": "stop_task", "task_id": agent_id}, lambda _: answer({}))
            case _:
                answer({})

    def _admits(self, prompt: str) -> bool:
        """Whether a prompt may reach the model: ours may, and a notification during a call."""
        if self._is_ours(prompt):
            self._expected_prompt = None
            self._is_in_call = True
        else:
            self._note_notification(prompt)
        return self._is_in_call

    def _is_ours(self, prompt: str) -> bool:
        if self._expected_prompt is None:
            return False
        return prompt == self._expected_prompt.strip() or not prompt.startswith(_NOTIFICATION)

    def _note_notification(self, prompt: str) -> None:
        for task_id in self._ended_in_call.keys() & set(_TASK_ID.findall(prompt)):
            task, ending = self._ended_in_call.pop(task_id)
            if self._is_in_call:
                self._tasks.note_heard(task)
            else:
                self._report_unheard(task, ending)

    def _note_commands(self, blocks: list[Json]) -> None:
        for block in blocks:
            match block:
                case {"type": "tool_use", "id": str(call_id), "input": {"command": str(command)}}:
                    self._commands[call_id] = command

    def _on_started(self, record: Json) -> None:
        task_id = record["task_id"]
        command = self._commands.get(str(record.get("tool_use_id"))) or record.get("description")
        self._in_foreground[task_id] = BackgroundTask(
            session_id=self._session_id, id=task_id, command=str(command or "a task")
        )
        if record.get("is_backgrounded"):
            self._move_to_background(task_id)

    def _move_to_background(self, task_id: str) -> None:
        if task := self._in_foreground.pop(task_id, None):
            self._in_background[task_id] = task
            self._tasks.add(task, partial(self._stop, task_id))

    def _on_ended(self, record: Json) -> None:
        self._in_foreground.pop(record["task_id"], None)
        task = self._in_background.pop(record["task_id"], None)
        if not task:
            return
        if self._is_between_calls:
            self._report_unheard(task, _ending_of(record))
        else:
            self._ended_in_call[task.id] = (task, _ending_of(record))

    def _on_idle(self) -> None:
        """Counts the shells that ended in the call without a notification as heard.

        None can come any more. Claude Code sends none for a shell that the model itself stopped.
        """
        if self._expected_prompt is not None:
            return  # it is idle after a notification that we blocked, and our prompt comes next
        self._is_in_call = False
        for task, _ in self._ended_in_call.values():
            self._tasks.note_heard(task)
        self._ended_in_call.clear()

    def _report_unheard(self, task: BackgroundTask, ending: str) -> None:
        """Reports a shell's end with its output.

        We ask Claude Code for the output, since its file may be inside a sandbox.
        """

        def on_response(response: Json) -> None:
            self._tasks.note_end(task, ending, str(response.get("output") or ""))

        self._request({"subtype": "get_task_output", "task_id": task.id}, on_response)

    async def _stop(self, task_id: str) -> None:
        answered = asyncio.Event()
        self._request({"subtype": "stop_task", "task_id": task_id}, lambda _: answered.set())
        await answered.wait()

    def _request(self, request: Json, on_response: Callable[[Json], None]) -> None:
        """Sends a request. If Claude Code refuses it, `on_response` is given an empty response."""
        record = control_request(request)
        self._on_responses[record["request_id"]] = on_response
        self._send(record)


def _ending_of(notification: Json) -> str:
    if notification.get("status") == "stopped":
        return "was stopped by Claude Code, as when its time runs out"
    exit_code = _EXIT_CODE.search(str(notification.get("summary")))
    return with_exit_code(exit_code[1] if exit_code else None)
