"""Claude Code's tools, and its tool calls as `ToolState`s. They are the same in every mode."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from backends.access import ReadOnlyTools
from backends.agents.claude.edits import diff_of_arguments
from backends.cli.records import Json
from backends.cli.tool_states import UNNAMED_TASK, status_update, subagent_state
from backends.types import ToolKind, ToolState, ToolStatus

FILE_READING_TOOLS = ("Read", "Glob", "Grep")
SUBAGENT_TOOLS = ("Agent", "Task")
WORKFLOW_TASK_TYPE = "local_workflow"
# The types of background task that are sub-agents. The others are shells, which outlive the call.
SUBAGENT_TASK_TYPES = ("local_agent", WORKFLOW_TASK_TYPE)
NOT_OFFERED = (
    # Its timers would fire between calls, unseen and uncharged.
    "ScheduleWakeup",
    "CronCreate",
    "CronDelete",
    "CronList",
    "RemoteTrigger",
    # These show words on a screen that we do not have. Without them, it writes the words to us.
    "ReportFindings",
    "PushNotification",
    # These move it to another directory, while cards and rules would go on with the first.
    "EnterWorktree",
    "ExitWorktree",
)
_KINDS = {
    "Read": ToolKind.READ,
    "Glob": ToolKind.READ,
    "Grep": ToolKind.READ,
    "Write": ToolKind.EDIT,
    "Edit": ToolKind.EDIT,
    "MultiEdit": ToolKind.EDIT,
    "NotebookEdit": ToolKind.EDIT,
    "WebFetch": ToolKind.FETCH,
    "WebSearch": ToolKind.SEARCH,
    "TodoWrite": ToolKind.THINK,
    "TaskCreate": ToolKind.THINK,
    "TaskUpdate": ToolKind.THINK,
    "TaskGet": ToolKind.THINK,
    "TaskList": ToolKind.THINK,
    "TaskOutput": ToolKind.THINK,
    "ToolSearch": ToolKind.THINK,
    "EnterPlanMode": ToolKind.THINK,
    "ExitPlanMode": ToolKind.THINK,
    "AskUserQuestion": ToolKind.THINK,
}
_WILDCARD = re.compile(r"[*?\[{]")


def web_tools(granted: ReadOnlyTools) -> list[str]:
    """The names of the web tools that a read-only agent may use."""
    tools = []
    if granted.fetch:
        tools.append("WebFetch")
    if granted.search:
        tools.append("WebSearch")
    return tools


def tool_states(record: Json) -> Iterator[ToolState]:
    """The tool calls that a record announces, and a `status_update` for each that it ends."""
    if record.get("type") not in ("assistant", "user"):
        return
    content = record["message"]["content"]
    if not isinstance(content, list):
        return
    for block in content:
        if block["type"] == "tool_use":
            state = tool_state(block["id"], block["name"], block["input"])
            if record.get("parent_tool_use_id"):
                state = replace(state, by_subagent=record.get("task_description") or UNNAMED_TASK)
            yield state
        elif block["type"] == "tool_result":
            status = ToolStatus.FAILED if block.get("is_error") else ToolStatus.DONE
            yield status_update(block["tool_use_id"], status)


def tool_state(tool_call_id: str, name: str, arguments: Json) -> ToolState:
    """Describes a tool call that is about to run, for people and for the permission rules."""
    # With `isolation` it would make a worktree or send the work to the cloud, which must ask.
    if name in SUBAGENT_TOOLS and not arguments.get("isolation"):
        return subagent_state(tool_call_id, str(arguments.get("description") or ""))
    kind = ToolKind.EXECUTE if runs_a_command(name, arguments) else _KINDS.get(name, ToolKind.OTHER)
    state = ToolState(id=tool_call_id, name=name, kind=kind)
    path = _named_path(arguments)
    match state.kind:
        case ToolKind.EXECUTE:
            reason = str(arguments.get("description") or "")
            return replace(state, command=str(arguments.get("command", "")), reason=reason)
        case ToolKind.EDIT:
            return replace(state, paths=(path,), detail=diff_of_arguments(path, arguments))
        case ToolKind.FETCH:
            return replace(state, detail=str(arguments.get("url", "")))
        case ToolKind.READ:
            if name == "Glob":
                path = _folder_searched(path, str(arguments.get("pattern", "")))
            state = replace(state, paths=(path or ".",))
    return replace(state, detail=json.dumps(arguments, ensure_ascii=False))


def runs_a_command(name: str, arguments: Json) -> bool:
    """Whether the tool call runs a command. `Monitor` may follow a web socket instead."""
    return name == "Bash" or (name == "Monitor" and bool(arguments.get("command")))


def _named_path(arguments: Json) -> str:
    for key in ("file_path", "notebook_path", "path"):
        if path := arguments.get(key):
            return str(path)
    return ""


def _folder_searched(folder: str, pattern: str) -> str:
    """Where a glob begins. A pattern such as `../*` or `/etc/*` leads out of the given folder."""
    before_wildcards = _WILDCARD.split(pattern)[0]
    leading_folders, slash, _ = before_wildcards.rpartition("/")
    return str(PurePosixPath(folder, leading_folders + slash))
