"""What the host itself does, and records as a tool call. These names are stored."""

from __future__ import annotations

from backends.types import ToolState

ATTACH_TOOL = "ATTACH"  # an agent whose turn runs again is told to repeat this
PUSH_TOOL = "Publish"
PUSH_ID = "publish"  # how the id of each push begins


def is_our_push(tool_call: ToolState) -> bool:
    return tool_call.name == PUSH_TOOL and tool_call.id.startswith(PUSH_ID)
