"""Reads what `codex exec` writes to its transcripts and does not print."""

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
    """What a sub-agent's transcript says of it."""

    thread_id: str
    name: str
    running_total: Json | None  # its tokens since it began
    finished: bool


def context_fill(home: Path, thread_id: str) -> ContextFill | None:
    """How full the thread's last model request was, by its newest transcript that says so."""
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
            if path.stat().st_mtime < since:
                continue
            if record := _read_subagent(path, thread_id):
                found.append(record)
    return found


def _read_subagent(path: Path, main_thread_id: str) -> SubagentRecord | None:
    """None unless the transcript is that of one of the main thread's sub-agents."""
    with path.open("rb") as file:
        header = _payload(file.readline())
    thread_id = header["id"]
    if header["session_id"] != main_thread_id or thread_id == main_thread_id:
        return None
    full_name = header.get("agent_path") or header["agent_nickname"]
    last_started = _last_payload(path, "task_started")
    last_completed = _last_payload(path, "task_complete")
    return SubagentRecord(
        thread_id=thread_id,
        name=full_name.rpartition("/")[2],
        running_total=_running_total(path, thread_id),
        finished=last_started.get("turn_id") == last_completed.get("turn_id"),
    )


def _running_total(path: Path, thread_id: str) -> Json | None:
    counts = _last_payload(path, "token_usage_record")
    # The transcript of a forked sub-agent begins with a copy of its parent's, counts included.
    return counts["thread_token_usage"] if counts.get("thread_id") == thread_id else None


def _last_payload(path: Path, record_type: str) -> Json:
    """The payload of the last record of that type. Empty if there is none."""
    # The search is from the end, since a transcript can hold many megabytes.
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        position = text.rfind(f'"type":"{record_type}"'.encode())
        if position < 0:
            return {}
        line_start = text.rfind(b"\n", 0, position) + 1
        text.seek(line_start)
        return _payload(text.readline())


def _payload(line: bytes) -> Json:
    record = json_record(line) or {}
    return dict(record.get("payload", {}))
