"""What the gateway itself does, and records as a tool call. These names are stored."""

from __future__ import annotations

from backends.toolbox import OUR_TOOLS_PREFIX
from backends.types import ToolState

ATTACH_TOOL = "ATTACH"  # attaching a file to an answer
PUSH_TOOL = "Publish"
PUSH_ID = "publish"  # how the id of each push begins

# The hub carries these out for an agent. Neither changes anything: a person confirms a schedule.
READ_CHAT_TOOL = f"{OUR_TOOLS_PREFIX}read_chat"
SCHEDULE_TOOL = f"{OUR_TOOLS_PREFIX}schedule"
CHAT_TOOLS = (READ_CHAT_TOOL, SCHEDULE_TOOL)
OWN_TOOL = "the gateway's own tool"  # what lets them run, as `ToolRecord.by`


def is_our_push(tool_call: ToolState) -> bool:
    return tool_call.name == PUSH_TOOL and tool_call.id.startswith(PUSH_ID)
