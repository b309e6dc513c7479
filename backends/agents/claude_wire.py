"""Reading Claude Code's records, which are the same in both modes."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from backends.agents.spec import Json, Share
from backends.failures import classify, failure
from backends.types import BackendEventResult, ErrorKind, ToolKind, ToolState, ToolStatus, Usage

SESSION_LOST = re.compile(r"No conversation found|does not match any session|Failed to resume")
_KINDS = {
    **dict.fromkeys(("Read", "Glob", "Grep"), ToolKind.READ),
    **dict.fromkeys(("Write", "Edit", "MultiEdit", "NotebookEdit"), ToolKind.EDIT),
    "Bash": ToolKind.EXECUTE,
    "WebFetch": ToolKind.FETCH,
    "WebSearch": ToolKind.SEARCH,
    **dict.fromkeys(
        (
            *("TodoWrite", "TaskCreate", "TaskUpdate", "TaskGet", "TaskList", "TaskOutput"),
            *("ToolSearch", "EnterPlanMode", "ExitPlanMode", "AskUserQuestion"),
        ),
        ToolKind.THINK,
    ),
}


def tool_call(call_id: str, name: str, arguments: Json) -> ToolState:
    call = ToolState(id=call_id, name=name, kind=_KINDS.get(name, ToolKind.OTHER))
    path = str(next(filter(None, map(arguments.get, ("file_path", "notebook_path", "path"))), ""))
    match call.kind:
        case ToolKind.EXECUTE:
            return replace(call, command=str(arguments.get("command", "")))
        case ToolKind.EDIT:
            return replace(call, paths=(path,), detail=_diff(path, arguments))
        case ToolKind.FETCH:
            return replace(call, detail=str(arguments.get("url", "")))
        case ToolKind.READ:
            if name == "Glob":  # a pattern can lead out of the folder that it is given
                fixed = re.split(r"[*?\[{]", str(arguments.get("pattern", "")))[0]
                path = str(PurePosixPath(path, fixed.rpartition("/")[0] + "/" * ("/" in fixed)))
            call = replace(call, paths=(path or ".",))
    return replace(call, detail=json.dumps(arguments, ensure_ascii=False))


def _diff(path: str, arguments: Json) -> str:
    lines = [f"--- {path}", f"+++ {path}"]
    for edit in arguments.get("edits") or [arguments]:
        new = next((edit[k] for k in ("content", "new_string", "new_source") if k in edit), "")
        before, after = str(edit.get("old_string", "")).splitlines(), str(new).splitlines()
        hunks = list(difflib.unified_diff(before, after, lineterm=""))[2:]
        if hunks and edit.get("replace_all"):
            hunks[0] += " at every occurrence"
        lines += hunks
    return "\n".join(lines) + "\n"


def tool_states(record: Json) -> Iterator[ToolState]:
    """Calls as they are announced, and nameless states as they end."""
    if record.get("type") not in ("assistant", "user"):
        return
    content = record["message"]["content"]
    for block in content if isinstance(content, list) else ():
        if block["type"] == "tool_use":
            yield tool_call(block["id"], block["name"], block["input"])
        elif block["type"] == "tool_result":
            status = ToolStatus.FAILED if block.get("is_error") else ToolStatus.DONE
            yield ToolState(id=block["tool_use_id"], name="", status=status)


def tokens(usage: Json) -> Usage:
    cached = usage.get("cache_read_input_tokens") or 0
    fresh = (usage.get("input_tokens") or 0) + (usage.get("cache_creation_input_tokens") or 0)
    output = usage.get("output_tokens") or 0
    return Usage(prompt_tokens=fresh + cached, completion_tokens=output, cached_tokens=cached)


def outcome(result: Json, session_id: str | None, share: Share) -> BackendEventResult:
    """From a `result` record. An API failure has the subtype `success`, and `is_error`."""
    usage = _usage(result, session_id, share)
    text = str(result.get("result") or "\n".join(result.get("errors") or ()))
    subtype = str(result.get("subtype", ""))
    if not result.get("is_error") and not subtype.startswith("error"):
        return BackendEventResult(text, session_id, usage=usage)
    if subtype == "error_max_turns":
        kind = ErrorKind.MAX_TURNS
    elif SESSION_LOST.search(text):
        kind = ErrorKind.SESSION_LOST
    else:
        kind = classify(text, result.get("api_error_status"))
    return replace(failure(text or f"Claude Code failed: {subtype}", kind, session_id), usage=usage)


def _usage(result: Json, session_id: str | None, share: Share) -> Usage | None:
    """`usage` is the turn's own but can miss a request. The cost and `modelUsage` are totals."""
    if "usage" not in result and "total_cost_usd" not in result:
        return None
    turn = tokens(result.get("usage") or {})
    models: dict[str, Json] = result.get("modelUsage") or {}

    def add(*keys: str) -> int:
        return sum(model.get(key) or 0 for model in models.values() for key in keys)

    counted = Usage(
        prompt_tokens=add("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"),
        completion_tokens=add("outputTokens"),
        cached_tokens=add("cacheReadInputTokens"),
        model=max(models, key=lambda name: models[name].get("costUSD") or 0, default=None),
    )
    total = replace(counted if models else turn, cost_usd=result.get("total_cost_usd"))
    return share(session_id, total, turn) if session_id else total
