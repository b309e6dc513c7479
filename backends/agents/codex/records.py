"""What Codex's two modes share: the ids of threads, and the items of a turn."""

from __future__ import annotations

import json
import re
import shlex
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from backends.cli.records import Json
from backends.errors import CallError
from backends.types import ErrorKind, ToolKind, ToolState, ToolStatus, TurnRequest, Usage

THREAD_VARIABLE = "CODEX_THREAD_ID"  # in a command's environment, the thread that ran it
ENDED_SUBAGENT = {
    "completed": ToolStatus.DONE,
    "errored": ToolStatus.FAILED,
    "interrupted": ToolStatus.FAILED,
}
_MAX_TITLE_CHARS = 80
_STATUSES = {
    "completed": ToolStatus.DONE,
    "failed": ToolStatus.FAILED,
    "declined": ToolStatus.FAILED,
}


def checked_id(session_id: str) -> str:
    """Given anything but a UUID, Codex would start a new thread and say nothing."""
    try:
        return str(uuid.UUID(session_id))
    except ValueError:
        raise CallError(f"Codex has no session {session_id}.", ErrorKind.SESSION_LOST) from None


def task_title(prompt: str | None) -> str:
    """A short name for a sub-agent's task. The default model's prompts are not shown to us."""
    first_line = (prompt or "").strip().partition("\n")[0]
    return first_line[:_MAX_TITLE_CHARS] or "a delegated task"


def summed(parts: Sequence[Usage], model: str | None = None) -> Usage:
    return Usage(
        prompt_tokens=sum(part.prompt_tokens for part in parts),
        completion_tokens=sum(part.completion_tokens for part in parts),
        cached_tokens=sum(part.cached_tokens for part in parts),
        model=model,
    )


def images(request: TurnRequest) -> list[Path]:
    return [each.path for each in request.attachments if each.media_type.startswith("image/")]


def tool_state(item: Json) -> ToolState | None:
    """`exec` spells item types with underscores, and the app server in camel case."""
    status = _STATUSES.get(item.get("status", ""), ToolStatus.RUNNING)
    call = ToolState(id=item["id"], name="", status=status)
    match item["type"].replace("_", "").lower():
        case "commandexecution":
            return command_state(call, item)
        case "filechange":
            changes = item["changes"]
            paths = tuple(path for change in changes for path in _ends(change))
            diff = "".join(map(_diff, changes))
            return replace(call, name="Edit", kind=ToolKind.EDIT, paths=paths, detail=diff)
        case "websearch":
            query = item.get("query") or ""
            return replace(call, name="WebSearch", kind=ToolKind.SEARCH, detail=query)
        case "imageview":
            return replace(call, name="Read", kind=ToolKind.READ, paths=(item["path"],))
        case "mcptoolcall":
            return mcp_state(call, item["server"], item["tool"], item.get("arguments"))
    return None


def mcp_state(call: ToolState, server: str, tool: str, arguments: object) -> ToolState:
    return replace(call, name=f"mcp__{server}__{tool}", detail=json.dumps(arguments or {}))


def command_state(call: ToolState, fields: Json) -> ToolState:
    """Shows the script, without the system shell that Codex wraps around each one."""
    command = fields["command"]
    with suppress(ValueError):
        shell, flag, script = shlex.split(command)
        if flag in ("-c", "-lc") and re.fullmatch(r"(/usr)?/bin/(ba|z|da)?sh", shell):
            command = script
    directory = fields.get("cwd") or ""
    return replace(call, name="Bash", kind=ToolKind.EXECUTE, command=command, directory=directory)


def _ends(change: Json) -> list[str]:
    kind = change.get("kind")
    moved = kind.get("move_path") if isinstance(kind, dict) else None
    return [change["path"], moved] if moved else [change["path"]]


def _diff(change: Json) -> str:
    """For an added or a deleted file, Codex gives the bare content."""
    if not (text := change.get("diff")):
        return ""
    if sign := {"add": "+", "delete": "-"}.get(change["kind"]["type"]):
        lines = text.splitlines()
        span = f"-0,0 +1,{len(lines)}" if sign == "+" else f"-1,{len(lines)} +0,0"
        text = "\n".join([f"@@ {span} @@", *(sign + line for line in lines)])
    ends = _ends(change)
    return f"--- {ends[0]}\n+++ {ends[-1]}\n{text.rstrip()}\n"
