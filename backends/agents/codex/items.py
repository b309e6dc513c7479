"""Reads the items that make up Codex's turns: its tool calls and its sub-agents, in both modes."""

from __future__ import annotations

import json
import re
import shlex
from contextlib import suppress
from dataclasses import replace

from backends.agents.codex.door import mcp_tool_name
from backends.cli.records import Json
from backends.diff import hunks, split_lines
from backends.types import ToolKind, ToolState, ToolStatus

UNTITLED_TASK = "a delegated task"
# Codex's words for a sub-agent that has ended.
SUBAGENT_ENDINGS = {
    "completed": ToolStatus.DONE,
    "errored": ToolStatus.FAILED,
    "interrupted": ToolStatus.FAILED,
}
_TOOL_CALL_ENDINGS = {
    "completed": ToolStatus.DONE,
    "failed": ToolStatus.FAILED,
    "declined": ToolStatus.FAILED,
}
_MAX_TITLE_CHARS = 80
_SYSTEM_SHELL = re.compile(r"(/usr)?/bin/(ba|z|da)?sh")


def task_title(prompt: str | None) -> str:
    """A short name for a sub-agent's task. The default model's prompts are not shown to us."""
    first_line = (prompt or "").strip().partition("\n")[0]
    return first_line[:_MAX_TITLE_CHARS] or UNTITLED_TASK


def tool_state(item: Json) -> ToolState | None:
    """The state of the tool call that an item stands for. None for any other item."""
    status = _TOOL_CALL_ENDINGS.get(item.get("status", ""), ToolStatus.RUNNING)
    state = ToolState(id=item["id"], name="", status=status)
    # `codex exec` spells the types with underscores, and the app server in camel case.
    match item["type"].replace("_", "").lower():
        case "commandexecution":
            return as_command(state, item)
        case "filechange":
            return _as_edit(state, item["changes"])
        case "websearch":
            query = item.get("query") or ""
            return replace(state, name="WebSearch", kind=ToolKind.SEARCH, detail=query)
        case "imageview":
            return replace(state, name="Read", kind=ToolKind.READ, paths=(item["path"],))
        case "mcptoolcall":
            return as_mcp_tool_call(state, item["server"], item["tool"], item.get("arguments"))
    return None


def as_mcp_tool_call(state: ToolState, server: str, tool: str, arguments: object) -> ToolState:
    detail = json.dumps(arguments or {}, ensure_ascii=False)
    return replace(state, name=mcp_tool_name(server, tool), detail=detail)


def as_command(state: ToolState, fields: Json) -> ToolState:
    """The state as a shell command. `fields` is an item, or a request to approve one."""
    command = _without_shell(fields["command"])
    directory = fields.get("cwd") or ""
    return replace(state, name="Bash", kind=ToolKind.EXECUTE, command=command, directory=directory)


def _without_shell(command: str) -> str:
    """The script without the shell that Codex wraps it in, as in `/bin/bash -lc 'ls'`."""
    with suppress(ValueError):  # it is not three words
        shell, flag, script = shlex.split(command)
        if flag in ("-c", "-lc") and _SYSTEM_SHELL.fullmatch(shell):
            return script
    return command


def _as_edit(state: ToolState, changes: list[Json]) -> ToolState:
    paths = []
    for change in changes:
        paths += _changed_paths(change)
    diff = "".join(_diff(change) for change in changes)
    return replace(state, name="Edit", kind=ToolKind.EDIT, paths=tuple(paths), detail=diff)


def _changed_paths(change: Json) -> list[str]:
    """The file's path, followed by its new one if it is moved."""
    match change.get("kind"):
        case {"move_path": new_path} if new_path:
            return [change["path"], new_path]
    return [change["path"]]


def _diff(change: Json) -> str:
    text = change.get("diff")
    if not text:
        return ""
    lines = split_lines(text)
    # For an added or a deleted file, Codex gives the bare content.
    match change["kind"]["type"]:
        case "add":
            body = hunks([], lines)
        case "delete":
            body = hunks(lines, [])
        case _:
            body = "".join(lines)
    paths = _changed_paths(change)
    return f"--- {paths[0]}\n+++ {paths[-1]}\n{body}"
