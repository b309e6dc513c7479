"""Builds the result of a call from Claude Code's records, which are the same in both modes."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace

from backends.agents.claude.usage import call_usage, token_usage
from backends.answer import Answer, without_thinking
from backends.cli.records import Json
from backends.cli.spec import Share
from backends.errors import BAD_JSON_ERRORS, error_result
from backends.types import BackendEventResult, ContextFill, ErrorKind

COMPACT_COMMAND = "/compact"
SESSION_LOST = re.compile(r"No conversation found|does not match any session|Failed to resume")
_NO_MODEL = "<synthetic>"  # the model of a message that Claude Code wrote itself, such as an error


class ResultBuilder:
    """Collects what the main agent writes during one call, and how full that leaves its context."""

    def __init__(self) -> None:
        self._answer = Answer()
        self._message_id = ""
        self._model = ""
        self._context_tokens = 0
        self._compacted = False

    def read(self, record: Json) -> None:
        with suppress(*BAD_JSON_ERRORS):
            if record.get("parent_tool_use_id"):  # a sub-agent's
                return
            if record.get("subtype") == "compact_boundary":
                self._compacted = True
                self._context_tokens = record["compact_metadata"]["post_tokens"]
            elif record["type"] == "assistant" and record["message"]["model"] != _NO_MODEL:
                self._read_message(record["message"])

    def discard_text(self) -> None:
        """Forgets what was written so far, because it was no answer to our prompt."""
        self._answer = Answer()

    def build(self, last_result: Json, session_id: str | None, share: Share) -> BackendEventResult:
        """The call's result. `last_result` is its last record of the type `result`."""
        usage = call_usage(last_result, session_id, share)
        text = str(last_result.get("result") or "\n".join(last_result.get("errors") or ()))
        if self._has_failed(last_result):
            return replace(_failure(last_result, text, session_id), usage=usage)
        already_read = self._answer.latest.strip().endswith(text.strip())
        if not already_read:
            self._answer.end_passage()
            self._answer.add(text)
        context = self._context_fill(last_result.get("modelUsage") or {})
        answer = self._answer.text() or without_thinking(text)
        return BackendEventResult(answer, session_id, usage=usage, context=context)

    def _read_message(self, message: Json) -> None:
        # Each block of a message comes as a record of its own, with the same id.
        if message["id"] != self._message_id:
            self._message_id = message["id"]
            self._answer.end_passage()
        for block in message["content"]:
            if block["type"] == "text":
                self._answer.add(str(block["text"]))
            elif block["type"] == "tool_use":
                self._answer.end_passage()
        self._model = str(message["model"])
        self._context_tokens = token_usage(message["usage"]).total_tokens

    def _has_failed(self, result: Json) -> bool:
        # The subtype alone does not tell: a failure of the API has the subtype `success`.
        if result.get("is_error") or str(result.get("subtype", "")).startswith("error"):
            return True
        return result.get("local_command") == "compact" and not self._compacted

    def _context_fill(self, by_model: dict[str, Json]) -> ContextFill | None:
        if not self._context_tokens:
            return None
        first_listed: Json = next(iter(by_model.values()), {})
        about_model = by_model.get(self._model) or first_listed
        return ContextFill(self._context_tokens, about_model.get("contextWindow") or 0)


def _failure(result: Json, text: str, session_id: str | None) -> BackendEventResult:
    kind = None
    if result.get("subtype") == "error_max_turns":
        kind = ErrorKind.MAX_TURNS
    elif SESSION_LOST.search(text):
        kind = ErrorKind.SESSION_LOST
    problem = text or f"Claude Code failed: {result.get('subtype', '')}"
    failure = error_result(problem, kind, session_id, status=result.get("api_error_status"))
    if result.get("stop_reason") == "refusal":
        return replace(failure, rejected=True)
    return failure
