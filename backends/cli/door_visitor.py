"""One agent session, as our MCP server knows it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import copy_context

from backends.process.tasks import cancel_and_wait
from backends.toolbox import ToolListing
from backends.tools.calls import ToolCall, ToolResult
from backends.tools.executor import ToolExecutor

RequestId = int | str  # chosen by the agent


class Visitor:
    """The session behind one pass. It can always list its tools, but run them only in a prompt."""

    def __init__(self, tools: tuple[ToolListing, ...]) -> None:
        self.tools = tools
        self.has_listed = False  # whether the agent has ever asked for the tools
        self.is_reported_absent = False  # whether people were told that it has not
        self._executor: ToolExecutor | None = None  # None between prompts
        self._context = copy_context()
        self._running: dict[asyncio.Task[ToolResult], RequestId] = {}

    @asynccontextmanager
    async def during_prompt(self, executor: ToolExecutor) -> AsyncIterator[None]:
        """Lets tools run. At the end of the block, any that still run are ended."""
        self._executor = executor
        self._context = copy_context()  # the tools see the caller's context variables
        try:
            yield
        finally:
            self._executor = None
            await cancel_and_wait(*self._running)

    def start(self, request_id: RequestId, tool_call: ToolCall) -> asyncio.Task[ToolResult]:
        """Starts a tool call. Cancelling the task that this returns withdraws it."""
        task = asyncio.create_task(self._run(tool_call), context=self._context.copy())
        self._running[task] = request_id
        task.add_done_callback(self._running.pop)
        return task

    def withdraw(self, request_id: RequestId) -> None:
        for task, its_id in self._running.items():
            if its_id == request_id:
                task.cancel()

    async def _run(self, tool_call: ToolCall) -> ToolResult:
        executor = self._executor
        if executor is None:
            return ToolResult(tool_call.id, "No turn is running.", failed=True)
        try:
            return await executor.run(tool_call)
        finally:
            if self._executor is executor:  # the prompt goes on, and must not show it as running
                await executor.fail_if_unfinished(tool_call)
