"""Turns a tool call, as ACP agents describe it, into a `ToolState`."""

from __future__ import annotations

import json
import posixpath
import re
import shlex
from dataclasses import replace

from backends.cli.records import Json
from backends.diff import unified_diff
from backends.toolbox import SERVER_NAME, without_our_prefix
from backends.types import ToolKind, ToolState, ToolStatus

_KINDS = {
    "read": ToolKind.READ,
    "search": ToolKind.READ,  # ACP's search is of files, and ours is of the web
    "edit": ToolKind.EDIT,
    "delete": ToolKind.EDIT,
    "move": ToolKind.EDIT,
    "execute": ToolKind.EXECUTE,
    "fetch": ToolKind.FETCH,
    "think": ToolKind.THINK,
}
_ACP_KINDS_BY_TOOL_NAME = {
    **dict.fromkeys(("read", "view", "glob", "grep", "rg", "ls", "list"), "read"),
    **dict.fromkeys(("write", "create", "edit", "delete", "apply_patch"), "edit"),
    **dict.fromkeys(("bash", "shell"), "execute"),
    **dict.fromkeys(("webfetch", "web_fetch"), "fetch"),
    **dict.fromkeys(("todowrite", "updatetodos", "report_intent"), "think"),
}
_WEB_SEARCH_NAME = re.compile(r"(google_)?web_?search", re.IGNORECASE)
_FINAL_STATUSES = {"completed": ToolStatus.DONE, "failed": ToolStatus.FAILED}

# What the agents' tools call their arguments.
_COMMAND_KEYS = ("command", "cmd")
_REASON_KEYS = ("justification", "reason", "description")
_DIRECTORY_KEYS = ("workdir", "workingDirectory", "cwd")
_PATH_KEYS = ("file_path", "filePath", "fileName", "path", "paths", "notebook_path")
_PATCH_KEYS = ("patchText", "patch", "input")
_OLD_TEXT_KEYS = ("oldString", "old_str", "old_string")
_NEW_TEXT_KEYS = ("newString", "new_str", "new_string", "content", "file_text", "fileText")

_PATH_IN_PATCH = re.compile(
    r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.+?)\s*$", re.MULTILINE
)


def with_update(tool_call: Json, update: Json) -> Json:
    """The tool call after an update, which holds only some of its fields.

    A request for permission is such an update too, so it gains what was announced before it.
    """
    changes = {key: value for key, value in update.items() if value}
    for key in ("rawInput", "_meta"):
        if isinstance(tool_call.get(key), dict) and isinstance(update.get(key), dict):
            changes[key] = tool_call[key] | update[key]
    # `firstTitle` and `lastKind` are our own fields. For some agents, only these tell a dialect
    # which tool is being called.
    if "title" in changes and "firstTitle" not in tool_call:
        changes["firstTitle"] = changes["title"]
    if "kind" in changes:
        changes["lastKind"] = changes["kind"]
    if changes.get("kind") == "other" and tool_call.get("kind") in ("edit", "execute"):
        del changes["kind"]  # an edit or a command must still be judged as one
    if _has_ended(tool_call):
        changes.pop("status", None)
    if tool_call and _has_ended(changes):
        changes.pop("content", None)  # by now it is the output, and not what was asked for
    changes.pop("rawOutput", None)
    return tool_call | changes


def tool_state(tool_call: Json) -> ToolState:
    arguments = _arguments(tool_call)
    title = str(tool_call.get("title") or "")
    name = _name(tool_call, title)
    state = ToolState(
        id=str(tool_call.get("toolCallId")),
        name=name,
        kind=_kind(tool_call, name, arguments),
        status=_FINAL_STATUSES.get(str(tool_call.get("status")), ToolStatus.RUNNING),
        directory=_argument(arguments, *_DIRECTORY_KEYS),
        paths=_paths(tool_call, arguments),
        detail=json.dumps(arguments, ensure_ascii=False) if arguments else title,
    )
    match state.kind:
        case ToolKind.EXECUTE:
            command = _argument(arguments, *_COMMAND_KEYS)
            reason = _argument(arguments, *_REASON_KEYS)
            return replace(state, command=command, reason=reason, paths=(), detail="")
        case ToolKind.EDIT:
            return replace(state, detail=_diff(tool_call, arguments, state.paths) or state.detail)
        case ToolKind.READ:
            return replace(state, paths=_paths_read(state, _argument(arguments, "pattern")))
        case ToolKind.FETCH:
            return replace(state, detail=_argument(arguments, "url") or state.detail)
    return state


def named_tool_state(
    tool_call_id: object, name: object, arguments: object, status: ToolStatus = ToolStatus.RUNNING
) -> ToolState:
    """The state of a tool call in one-shot output, which gives the tool's name and no kind."""
    kind = _ACP_KINDS_BY_TOOL_NAME.get(str(name).lower())
    tool_call = {"toolCallId": tool_call_id, "name": name, "kind": kind, "rawInput": arguments}
    return replace(tool_state(tool_call), status=status)


def named_server_tool(tool_call_id: object, server: str, tool: str, arguments: object) -> ToolState:
    """The state of a call to an MCP server's tool in one-shot output."""
    tool_call = {"toolCallId": tool_call_id, "rawInput": arguments}
    return tool_state(as_server_tool(tool_call, server, tool))


def as_server_tool(tool_call: Json, server: str, tool: str) -> Json:
    """The call of an MCP server's tool, under the name that rules know it by on every backend."""
    name = f"mcp__{server}__{tool}"
    if server != SERVER_NAME:
        name = without_our_prefix(name)
    return tool_call | {"name": name, "kind": "other"}


def content_text(tool_call: Json) -> str:
    """The text that the agent would show with the tool call."""
    blocks = [item.get("content") for item in _objects_in(tool_call.get("content"))]
    return "\n".join(str(block.get("text", "")) for block in _objects_in(blocks))


def replaced_passage(tool_call: Json) -> tuple[str, str]:
    """The old and the new text of an edit. Both are empty for several edits, or a ready diff."""
    arguments = _arguments(tool_call)
    edits = _described_edits(tool_call)
    if _argument(arguments, "diff") or len(edits) > 1:
        return "", ""
    if edits:
        return str(edits[0].get("oldText") or ""), str(edits[0].get("newText") or "")
    return _argument(arguments, *_OLD_TEXT_KEYS), _argument(arguments, *_NEW_TEXT_KEYS)


def _described_edits(tool_call: Json) -> list[Json]:
    return [item for item in _objects_in(tool_call.get("content")) if item.get("type") == "diff"]


def _has_ended(tool_call: Json) -> bool:
    return str(tool_call.get("status")) in _FINAL_STATUSES


def _arguments(tool_call: Json) -> Json:
    raw_input = tool_call.get("rawInput") or {}
    return raw_input if isinstance(raw_input, dict) else {"input": raw_input}


def _argument(arguments: Json, *keys: str) -> str:
    """The first of these arguments that has a value, as text. A list is a command's words."""
    for key in keys:
        if value := arguments.get(key):
            return shlex.join(map(str, value)) if isinstance(value, list) else str(value)
    return ""


def _objects_in(value: object) -> list[Json]:
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def _declared_kind(tool_call: Json) -> ToolKind:
    return _KINDS.get(str(tool_call.get("kind")), ToolKind.OTHER)


def _name(tool_call: Json, title: str) -> str:
    if name := tool_call.get("name"):
        return str(name)
    kind = _declared_kind(tool_call)
    if kind is not ToolKind.OTHER:
        return kind.value
    # A title must not pass for the name of one of our tools, which are allowed at this point
    # without asking. Some agents take the title from what the model wrote.
    return without_our_prefix(title) or "tool"


def _kind(tool_call: Json, name: str, arguments: Json) -> ToolKind:
    if _WEB_SEARCH_NAME.fullmatch(name):
        return ToolKind.SEARCH
    kind = _declared_kind(tool_call)
    if kind is ToolKind.EXECUTE and not _argument(arguments, *_COMMAND_KEYS):
        # The title cannot stand in for the command, since it may be the model's description.
        return ToolKind.OTHER
    return kind


def _paths(tool_call: Json, arguments: Json) -> tuple[str, ...]:
    """Every path that the tool call names anywhere, each once."""
    found: list[object] = []
    for field in ("locations", "content"):
        found += [item.get("path") for item in _objects_in(tool_call.get(field))]
    for key in _PATH_KEYS:
        value = arguments.get(key)
        found += value if isinstance(value, list) else [value]
    found += _PATH_IN_PATCH.findall(_argument(arguments, *_PATCH_KEYS))
    return tuple(dict.fromkeys(path for path in found if path and isinstance(path, str)))


def _paths_read(state: ToolState, pattern: str) -> tuple[str, ...]:
    """The paths that a read may reach.

    A search that names none looks in the working directory, and a glob may lead out of that.
    """
    if not pattern:
        return state.paths
    paths = state.paths or (".",)
    leads_elsewhere = pattern.startswith(("/", "~")) or ".." in pattern
    if state.name.lower() == "glob" and leads_elsewhere:
        return (*paths, posixpath.join(paths[0], pattern))
    return paths


def _diff(tool_call: Json, arguments: Json, paths: tuple[str, ...]) -> str:
    """What an edit changes, from the best of the forms in which agents describe that."""
    if ready_made := _argument(arguments, "diff"):
        return ready_made.lstrip("\n")
    if edits := _described_edits(tool_call):
        return "".join(
            _file_diff(edit.get("path"), edit.get("oldText"), edit.get("newText")) for edit in edits
        )
    old_text = _argument(arguments, *_OLD_TEXT_KEYS)
    new_text = _argument(arguments, *_NEW_TEXT_KEYS)
    if paths and (old_text or new_text):
        return _file_diff(paths[0], old_text, new_text)
    return _argument(arguments, *_PATCH_KEYS)


def _file_diff(path: object, old_text: object, new_text: object) -> str:
    before = str(old_text).encode(errors="replace") if old_text else None
    after = str(new_text or "").encode(errors="replace")
    return unified_diff(str(path).lstrip("/"), before, after)
