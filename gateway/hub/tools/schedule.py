"""The tool `schedule`."""

from __future__ import annotations

from backends.tools.arguments import Arguments
from backends.tools.calls import ToolError
from backends.tools.catalog import Tool
from backends.types import ToolKind
from gateway.hub.tools.chat_tool import ChatTool, ToolUse


async def _run(use: ToolUse, arguments: Arguments) -> str:
    raise ToolError("This tool is not built yet.")


SCHEDULE = ChatTool(Tool("schedule", ToolKind.READ, "", Arguments), _run)
