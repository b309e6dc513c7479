"""Reads what `codex exec` writes to its transcripts and does not print.

In a sandbox an agent can write there too, so no link in them is followed.
"""

from __future__ import annotations

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from backends.agents.codex.user_settings import codex_home
from backends.beneath import open_beneath, read_beneath, write_beneath
from backends.cli.records import Json, json_record
from backends.cli.spec import LaunchContext
from backends.errors import BAD_JSON_ERRORS
from backends.types import ContextFill

TRANSCRIPTS = "*/*/*/rollout-*"  # in its `sessions` folder
_MAX_HEADER_BYTES = 2**22


@dataclass(frozen=True)
class SubagentRecord:
    """What a sub-agent's transcript says of it."""

    thread_id: str
    name: str
    running_total: Json | None  # its tokens since it began
    finished: bool


def note_start(context: LaunchContext) -> None:
    """Writes down when the call began, so that `summary` finds only this call's sub-agents."""
    write_beneath(context.scratch.parent, context.scratch, str(time.time()).encode())


def summary(context: LaunchContext, thread_id: str) -> str:
    """What the transcripts say of the call that has just ended, for `read_summary`."""
    top = context.own_folder(codex_home(context.env))
    folder = top / "sessions"
    if not context.request.sandbox:  # the operator's may be a link
        top = folder = folder.resolve()
    paths = sorted(folder.glob(f"{TRANSCRIPTS}.jsonl"))
    fill = _context_fill(top, [path for path in paths if path.stem.endswith(thread_id)])
    subagents = []
    with suppress(OSError, ValueError):
        started = float(read_beneath(context.scratch.parent, context.scratch))
        subagents = _subagents(top, paths, thread_id, started)
    return json.dumps({"fill": fill, "subagents": subagents}, default=asdict)


def read_summary(text: str) -> tuple[ContextFill | None, list[SubagentRecord]]:
    found = json_record(text) or {}
    fill = ContextFill(**found["fill"]) if found.get("fill") else None
    return fill, [SubagentRecord(**fields) for fields in found.get("subagents", ())]


def _context_fill(top: Path, paths: list[Path]) -> ContextFill | None:
    """How full the thread's last model request was, by its newest transcript that says so."""
    for path in reversed(paths):
        with suppress(OSError, *BAD_JSON_ERRORS):
            counts = _last_payload(read_beneath(top, path), "token_count")["info"]
            tokens = counts["last_token_usage"]["total_tokens"]
            return ContextFill(tokens, counts.get("model_context_window") or 0)
    return None


def _subagents(top: Path, paths: list[Path], thread_id: str, since: float) -> list[SubagentRecord]:
    """The thread's sub-agents, at any depth, that have done something since that time."""
    found = []
    for path in paths:
        with suppress(OSError, *BAD_JSON_ERRORS):
            if path.lstat().st_mtime < since:
                continue
            if record := _read_subagent(top, path, thread_id):
                found.append(record)
    return found


def _read_subagent(top: Path, path: Path, main_thread_id: str) -> SubagentRecord | None:
    """What the transcript says. None unless it is that of one of the main thread's sub-agents."""
    with open_beneath(top, path) as file:
        header = _payload(file.readline(_MAX_HEADER_BYTES))
    thread_id = header["id"]
    if header["session_id"] != main_thread_id or thread_id == main_thread_id:
        return None
    transcript = read_beneath(top, path)
    full_name = header.get("agent_path") or header["agent_nickname"]
    last_started = _last_payload(transcript, "task_started")
    last_completed = _last_payload(transcript, "task_complete")
    return SubagentRecord(
        thread_id=thread_id,
        name=full_name.rpartition("/")[2],
        running_total=_running_total(transcript, thread_id),
        finished=last_started.get("turn_id") == last_completed.get("turn_id"),
    )


def _running_total(transcript: bytes, thread_id: str) -> Json | None:
    counts = _last_payload(transcript, "token_usage_record")
    # The transcript of a forked sub-agent begins with a copy of its parent's, counts included.
    return counts["thread_token_usage"] if counts.get("thread_id") == thread_id else None


def _last_payload(transcript: bytes, record_type: str) -> Json:
    """The payload of the last record of that type. Empty if there is none."""
    # The search is from the end, since a transcript can hold many megabytes.
    position = transcript.rfind(f'"type":"{record_type}"'.encode())
    if position < 0:
        return {}
    line_start = transcript.rfind(b"\n", 0, position) + 1
    line, _, _ = transcript[line_start:].partition(b"\n")
    return _payload(line)


def _payload(line: bytes) -> Json:
    record = json_record(line) or {}
    return dict(record.get("payload", {}))
