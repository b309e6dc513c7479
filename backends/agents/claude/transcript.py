"""Takes a refused message out of a Claude Code session.

Claude Code keeps such a message and sends it with every later one. For one that is too long, it
also replaces the history by a summary. It only ever appends to its transcript, so cutting the
file where the message began undoes both.
"""

from __future__ import annotations

import glob
from contextlib import suppress
from datetime import datetime
from typing import BinaryIO

from backends.agents.claude.environment import config_folder
from backends.beneath import open_beneath
from backends.cli.records import json_record
from backends.cli.spec import LaunchContext
from backends.errors import BAD_JSON_ERRORS


def retract(context: LaunchContext, sent_after: datetime) -> None:
    """Cuts the message that was sent after that time off the end of the session's transcript.

    A file that is not as expected stays as it is, and the conversation moves to a new session.
    """
    name = glob.escape(f"{context.request.session_id}.jsonl")
    state = config_folder(context.env)
    for path in context.own_folder(state).glob(f"projects/*/{name}"):
        with (
            suppress(OSError, *BAD_JSON_ERRORS),
            open_beneath(*context.beneath(state, path), to_change=True) as file,
        ):
            if start := _start_of_unanswered_message(file, sent_after):
                file.truncate(start)


def _start_of_unanswered_message(file: BinaryIO, sent_after: datetime) -> int | None:
    """The offset of the first message since that time.

    None if there is none, or if the model has replied: what it did then must be remembered.
    """
    start = None
    position = 0
    for line in file:
        record = json_record(line) or {}
        if start is None:
            is_message = record.get("type") == "user"
            if is_message and datetime.fromisoformat(record["timestamp"]) >= sent_after:
                start = position
        elif record.get("type") == "assistant" and not record.get("isApiErrorMessage"):
            return None
        position += len(line)
    return start
