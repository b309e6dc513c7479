"""What a grant covers, as people read it. The grant itself is stored in its own wording."""

from __future__ import annotations

from backends.types import ToolKind, ToolState
from gateway.tool_text.commands import short_command
from gateway.tool_text.paths import short_path, with_markers
from gateway.tool_text.steps import server_and_tool

_EXACTLY = "run exactly: "


def short_grant(grant: str, tool_call: ToolState) -> str:
    """`grant` is the one that is offered for the tool call."""
    folders = tool_call.folders
    if tool_call.kind is ToolKind.EXECUTE and _EXACTLY in grant:
        where, _, command = grant.partition(_EXACTLY)
        return where + _EXACTLY + short_command(command, folders, tool_call.directory)
    verb, _, subject = grant.partition(" ")
    if verb == "read":
        path = short_path(subject, folders)
        return "read the whole workspace" if path == "." else f"read {path}"
    if verb == "use" and (served := server_and_tool(subject)):
        server, tool = served
        return f"use the tool {tool} from {server}, with any arguments"
    return with_markers(grant, folders)
