"""Follows the commands that outlive a call to Codex.

Codex reports the end of each. Unlike Claude Code, it does not wake its model for that.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from backends.agents.codex.items import tool_state
from backends.agents.codex.live.client import AppServerClient
from backends.background import BackgroundTask
from backends.cli.live.task_list import TaskList, with_exit_code
from backends.cli.records import Json


@dataclass(frozen=True)
class _Command:
    task: BackgroundTask
    thread_id: str  # the main thread's, or a sub-agent's


class BackgroundCommands:
    def __init__(self, session_id: str, tasks: TaskList, client: AppServerClient) -> None:
        self._session_id = session_id
        self._tasks = tasks
        self._client = client
        self._of_this_call: dict[str, _Command] = {}  # those still running, by their item's id
        self._left_running: dict[str, BackgroundTask] = {}  # likewise

    def read(self, message: Json) -> None:
        match message["params"].get("item"):
            case {"type": "commandExecution", "id": str(), "command": str()} as item:
                if message["method"] == "item/started":
                    self._on_started(item, message["params"]["threadId"])
                elif message["method"] == "item/completed":
                    self._on_completed(item)

    def begin_call(self) -> None:
        self._of_this_call.clear()  # those of a call that was stopped were ended with it

    def keep_unfinished(self) -> None:
        """Adds the commands that still run to the task list, after a call that was not stopped."""
        for command in self._of_this_call.values():
            self._left_running[command.task.id] = command.task
            self._tasks.add(command.task, partial(self._stop, command))

    def _on_started(self, item: Json, thread_id: str) -> None:
        if tool_call := tool_state(item):
            task = BackgroundTask(
                session_id=self._session_id, id=tool_call.id, command=tool_call.command
            )
            self._of_this_call[task.id] = _Command(task, thread_id)

    def _on_completed(self, item: Json) -> None:
        self._of_this_call.pop(item["id"], None)
        task = self._left_running.pop(item["id"], None)
        if not task:
            return
        if item.get("status") == "declined":  # it never ran
            self._tasks.note_heard(task)
        else:
            output = str(item.get("aggregatedOutput") or "")
            self._tasks.note_end(task, with_exit_code(item.get("exitCode")), output)

    async def _stop(self, command: _Command) -> None:
        thread = {"threadId": command.thread_id}
        listed = await self._client.request("thread/backgroundTerminals/list", thread)
        for terminal in listed["data"]:
            if terminal["itemId"] == command.task.id:
                params = {**thread, "processId": terminal["processId"]}
                await self._client.request("thread/backgroundTerminals/terminate", params)
