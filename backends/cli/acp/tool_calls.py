"""A tool call as agents describe it, turned into a `ToolState`."""

from __future__ import annotations

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import Any

from backends.cli.records import Json
from backends.diff import unified_diff
from backends.types import ToolKind, ToolState, ToolStatus

_KINDS = {
    **dict.fromkeys(("read", "search"), ToolKind.READ),  # ACP's search is of files
    **dict.fromkeys(("edit", "delete", "move"), ToolKind.EDIT),
    "execute": ToolKind.EXECUTE,
    "fetch": ToolKind.FETCH,
    "think": ToolKind.THINK,
}
# For one-shot output, which gives a tool's name and no kind.
_KINDS_BY_NAME = {
    **dict.fromkeys(("read", "view", "glob", "grep", "rg", "ls", "list"), "read"),
    **dict.fromkeys(("write", "create", "edit", "delete", "apply_patch"), "edit"),
    **dict.fromkeys(("bash", "shell"), "execute"),
    **dict.fromkeys(("webfetch", "web_fetch"), "fetch"),
    **dict.fromkeys(("todowrite", "updatetodos", "report_intent"), "think"),
}
_WEB_SEARCH = re.compile(r"(google_)?web_?search", re.IGNORECASE)
_STATUSES = {"completed": ToolStatus.DONE, "failed": ToolStatus.FAILED}
_PATH_KEYS = ("file_path", "filePath", "fileName", "path", "paths", "notebook_path")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.+?)\s*$", re.MULTILINE)


def merged(call: Json, update: Json) -> Json:
    """Updates are partial. What a permission request leaves out, the announcement supplies."""
    changes = {key: value for key, value in update.items() if value}
    for key in ("rawInput", "_meta"):
        if isinstance(call.get(key), dict) and isinstance(update.get(key), dict):
            changes[key] = call[key] | update[key]
    if changes.get("kind") == "other" and call.get("kind") in ("edit", "execute"):
        del changes["kind"]
    if str(call.get("status")) in _STATUSES:
        changes.pop("status", None)
    if str(changes.get("status")) in _STATUSES and call:  # the content is now output, not intent
        changes.pop("content", None)
    changes.pop("rawOutput", None)
    return call | changes


def named_call(call_id: object, name: object, arguments: object, status: str = "") -> ToolState:
    kind = _KINDS_BY_NAME.get(str(name).lower())
    return tool_state(
        {"toolCallId": call_id, "name": name, "kind": kind, "rawInput": arguments, "status": status}
    )


def tool_state(call: Json) -> ToolState:
    raw = call.get("rawInput") or {}
    given: Json = raw if isinstance(raw, dict) else {"input": raw}
    title = str(call.get("title") or "")
    kind = _KINDS.get(str(call.get("kind")), ToolKind.OTHER)
    name = str(call.get("name") or (title if kind is ToolKind.OTHER else kind.value) or "tool")
    if _WEB_SEARCH.fullmatch(name):
        kind = ToolKind.SEARCH
    command = _first(given, "command", "cmd")
    if kind is ToolKind.EXECUTE and not command:
        kind = ToolKind.OTHER  # the title may be the model's description, so it is no command
    detail = json.dumps(given, ensure_ascii=False) if given else title
    paths = tuple(dict.fromkeys(_paths(call, given)))
    if kind is ToolKind.EXECUTE:
        detail, paths = "", ()
    elif kind is ToolKind.EDIT:
        detail = _diff(call, given, paths) or detail
    elif kind is ToolKind.READ and (pattern := _first(given, "pattern")):
        paths = paths or (".",)
        if name.lower() == "glob" and (pattern.startswith(("/", "~")) or ".." in pattern):
            paths += (posixpath.join(paths[0], pattern),)  # the pattern itself leads elsewhere
    elif kind is ToolKind.FETCH:
        detail = _first(given, "url") or detail
    return ToolState(
        id=str(call.get("toolCallId")),
        name=name,
        kind=kind,
        status=_STATUSES.get(str(call.get("status")), ToolStatus.RUNNING),
        command=command if kind is ToolKind.EXECUTE else "",
        directory=_first(given, "workdir", "workingDirectory", "cwd"),
        paths=paths,
        detail=detail,
    )


def content_text(call: Json) -> str:
    blocks = (each.get("content") for each in _objects(call.get("content")))
    return "\n".join(str(block.get("text", "")) for block in blocks if isinstance(block, dict))


def _objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _first(given: Json, *keys: str) -> str:
    value = next((given[key] for key in keys if given.get(key)), "")
    return shlex.join(map(str, value)) if isinstance(value, list) else str(value)


def _patch(given: Json) -> str:
    return _first(given, "patchText", "patch", "input")


def _paths(call: Json, given: Json) -> Iterator[str]:
    values: list[Any] = [each.get("path") for each in _objects(call.get("locations"))]
    values += [each.get("path") for each in _objects(call.get("content"))]
    for key in _PATH_KEYS:
        values += value if isinstance(value := given.get(key), list) else [value]
    values += _PATCHED.findall(_patch(given))
    return (value for value in values if value and isinstance(value, str))


def _diff(call: Json, given: Json, paths: tuple[str, ...]) -> str:
    if ready := _first(given, "diff"):
        return ready.lstrip("\n")
    edits = [each for each in _objects(call.get("content")) if each.get("type") == "diff"]
    if edits:
        return "".join(_compare(e.get("path"), e.get("oldText"), e.get("newText")) for e in edits)
    old = _first(given, "oldString", "old_str", "old_string")
    new = _first(given, "newString", "new_str", "new_string", "content", "file_text", "fileText")
    return _compare(paths[0], old, new) if paths and (old or new) else _patch(given)


def _compare(path: object, old: object, new: object) -> str:
    before = str(old).encode(errors="replace") if old else None
    return unified_diff(str(path).lstrip("/"), before, str(new or "").encode(errors="replace"))
