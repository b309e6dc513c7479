"""One agent session, as our MCP server knows it."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from backends.process.tasks import cancel_and_wait
from backends.toolbox import ToolListing
from backends.tools.calls import ToolCall, ToolResult
from backends.tools.executor import ToolExecutor


class Visitor:
    """It can list its tools at any time, but they run only while a prompt is open."""

    def __init__(self, tools: tuple[ToolListing, ...]) -> None:
        self.tools = tools
        self.token = secrets.token_urlsafe(32)
        self._executor: ToolExecutor | None = None  # None between prompts
        self._running: set[asyncio.Task[ToolResult]] = set()

    @asynccontextmanager
    async def during_prompt(self, executor: ToolExecutor) -> AsyncIterator[None]:
        """Leaving ends the tools that still run, and their processes."""
        self._executor = executor
        try:
            yield
        finally:
            self._executor = None
            await cancel_and_wait(*self._running)

    def start(self, tool_call: ToolCall) -> asyncio.Task[ToolResult] | None:
        """None between prompts."""
        if self._executor is None:
            return None
        task = asyncio.create_task(self._executor.run(tool_call))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task
