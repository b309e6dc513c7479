"""Reading Claude Code's records, which are the same in both modes."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from backends.answer import Answer, without_thinking
from backends.cli.records import Json, subagent
from backends.cli.spec import Share
from backends.errors import BAD_JSON_ERRORS, error_result
from backends.types import (
    BackendEventResult,
    ContextFill,
    ErrorKind,
    ToolKind,
    ToolState,
    ToolStatus,
    Usage,
)

COMPACT = "/compact"
UNNAMED_TASK = "a task"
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
    # With `isolation` it would make a worktree or send the work to the cloud, which must ask.
    if name in ("Agent", "Task") and not arguments.get("isolation"):
        return subagent(call_id, str(arguments.get("description") or UNNAMED_TASK))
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
            call = tool_call(block["id"], block["name"], block["input"])
            if record.get("parent_tool_use_id"):
                call = replace(call, by_subagent=record.get("task_description") or UNNAMED_TASK)
            yield call
        elif block["type"] == "tool_result":
            status = ToolStatus.FAILED if block.get("is_error") else ToolStatus.DONE
            yield ToolState(id=block["tool_use_id"], name="", status=status)


def tokens(usage: Json) -> Usage:
    cached = usage.get("cache_read_input_tokens") or 0
    fresh = (usage.get("input_tokens") or 0) + (usage.get("cache_creation_input_tokens") or 0)
    output = usage.get("output_tokens") or 0
    return Usage(prompt_tokens=fresh + cached, completion_tokens=output, cached_tokens=cached)


class Transcript:
    """What the main agent wrote in a turn, and how full that left its context."""

    def __init__(self) -> None:
        self._answer = Answer()
        self._message_id = ""
        self._model = ""
        self._context_tokens = 0
        self._compacted = False

    def clear(self) -> None:
        """What was written so far belongs to no turn."""
        self._answer = Answer()

    def read(self, record: Json) -> None:
        with suppress(*BAD_JSON_ERRORS):
            if record.get("parent_tool_use_id"):
                return
            if record.get("subtype") == "compact_boundary":
                self._compacted = True
                self._context_tokens = record["compact_metadata"]["post_tokens"]
            elif record["type"] == "assistant" and record["message"]["model"] != "<synthetic>":
                self._read_message(record["message"])

    def outcome(self, result: Json, session_id: str | None, share: Share) -> BackendEventResult:
        """From the last `result` record. An API failure has the subtype `success` too."""
        usage = _usage(result, session_id, share)
        text = str(result.get("result") or "\n".join(result.get("errors") or ()))
        subtype = str(result.get("subtype", ""))
        failed = result.get("is_error") or subtype.startswith("error")
        if failed or (result.get("local_command") == "compact" and not self._compacted):
            return replace(_failure(result, text, session_id), usage=usage)
        if not self._answer.latest.strip().endswith(text.strip()):
            self._answer.end_passage()
            self._answer.add(text)
        context = self._context(result.get("modelUsage") or {})
        answer = self._answer.text() or without_thinking(text)
        return BackendEventResult(answer, session_id, usage=usage, context=context)

    def _read_message(self, message: Json) -> None:
        """Each block of a message comes as a record of its own."""
        if message["id"] != self._message_id:
            self._message_id = message["id"]
            self._answer.end_passage()
        for block in message["content"]:
            if block["type"] == "text":
                self._answer.add(str(block["text"]))
            elif block["type"] == "tool_use":
                self._answer.end_passage()
        self._model = str(message["model"])
        self._context_tokens = tokens(message["usage"]).total_tokens

    def _context(self, models: dict[str, Json]) -> ContextFill | None:
        if not self._context_tokens:
            return None
        model = models.get(self._model) or next(iter(models.values()), {})
        return ContextFill(self._context_tokens, model.get("contextWindow") or 0)


def _failure(result: Json, text: str, session_id: str | None) -> BackendEventResult:
    kind = None
    if result.get("subtype") == "error_max_turns":
        kind = ErrorKind.MAX_TURNS
    elif SESSION_LOST.search(text):
        kind = ErrorKind.SESSION_LOST
    text = text or f"Claude Code failed: {result.get('subtype', '')}"
    failed = error_result(text, kind, session_id, status=result.get("api_error_status"))
    return replace(failed, rejected=failed.rejected or result.get("stop_reason") == "refusal")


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
