"""What `codex exec` writes to its transcripts and does not print."""

from __future__ import annotations

import mmap
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from backends.cli.records import Json, json_record
from backends.errors import BAD_JSON_ERRORS
from backends.types import ContextFill

_TRANSCRIPTS = "sessions/*/*/*/rollout-*"


@dataclass(frozen=True)
class SubagentRecord:
    thread_id: str
    name: str
    total: Json | None  # its running total of tokens
    finished: bool


def context_fill(home: Path, thread_id: str) -> ContextFill | None:
    for path in sorted(home.glob(f"{_TRANSCRIPTS}{thread_id}.jsonl"), reverse=True):
        with suppress(OSError, *BAD_JSON_ERRORS):
            counts = _last_payload(path, "token_count")["info"]
            tokens = counts["last_token_usage"]["total_tokens"]
            return ContextFill(tokens, counts.get("model_context_window") or 0)
    return None


def subagents(home: Path, thread_id: str, since: float) -> list[SubagentRecord]:
    """The thread's sub-agents, at any depth, that have done something since that time."""
    found = []
    for path in sorted(home.glob(f"{_TRANSCRIPTS}.jsonl")):
        with suppress(OSError, *BAD_JSON_ERRORS):
            if path.stat().st_mtime >= since and (record := _subagent(path, thread_id)):
                found.append(record)
    return found


def _subagent(path: Path, main_thread_id: str) -> SubagentRecord | None:
    with path.open("rb") as file:
        about = _payload(file.readline())
    if about["session_id"] != main_thread_id or about["id"] == main_thread_id:
        return None
    name = (about.get("agent_path") or about["agent_nickname"]).rpartition("/")[2]
    # The transcript of a forked sub-agent begins with a copy of its parent's.
    counts = _last_payload(path, "token_usage_record")
    total = counts["thread_token_usage"] if counts.get("thread_id") == about["id"] else None
    started, completed = _last_payload(path, "task_started"), _last_payload(path, "task_complete")
    finished = started.get("turn_id") == completed.get("turn_id")
    return SubagentRecord(about["id"], name, total, finished)


def _last_payload(path: Path, kind: str) -> Json:
    """Searches from the end, since a transcript can hold many megabytes."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        position = text.rfind(f'"type":"{kind}"'.encode())
        if position < 0:
            return {}
        text.seek(text.rfind(b"\n", 0, position) + 1)
        return _payload(text.readline())


def _payload(line: bytes) -> Json:
    return dict((json_record(line) or {}).get("payload", {}))
