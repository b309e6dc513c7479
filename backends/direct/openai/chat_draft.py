"""Puts a reply together from the chunks that a chat completions server streams."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from backends.direct.entries import Assistant
from backends.direct.model import ModelReply, StopReason
from backends.direct.openai.extra_fields import merge_extra_fields
from backends.direct.vendor_json import (
    Json,
    join_well_formed,
    sendable_original,
    text_field,
    without_keys,
)
from backends.tools.calls import ToolCall
from backends.types import Usage

API_NAME = "chat"  # stored with each original reply

_STOP_REASONS = {"length": StopReason.CUT_OFF, "content_filter": StopReason.REFUSED}
_STANDARD_DELTA_FIELDS = ("role", "content", "refusal", "tool_calls")
_STANDARD_TOOL_CALL_FIELDS = ("index", "id", "type", "function")


@dataclass
class _ToolCallDraft:
    id: str
    name: str = ""
    argument_pieces: list[str] = field(default_factory=list)
    extra_fields: Json = field(default_factory=dict)

    def is_continued_by(self, index: object, tool_call_id: str, name: str) -> bool:
        """Says whether a piece with this tool call's index belongs to it, or begins another.

        Servers differ: some leave out the index or the id, and some give every tool call index 0.
        """
        if not name or not self.name:  # only a second name can begin another
            return True
        if index is None:
            return False
        return tool_call_id in ("", self.id)

    def tool_call(self) -> ToolCall:
        return ToolCall(self.id, self.name or "unnamed", join_well_formed(self.argument_pieces))


class ChatDraft:
    """A reply as its events arrive."""

    def __init__(self) -> None:
        self.finished = False
        self._stop_reason = StopReason.FINISHED
        self._text_pieces: list[str] = []
        self._refusal_pieces: list[str] = []
        self._extra_fields: Json = {}
        self._tool_calls: list[_ToolCallDraft] = []
        self._latest_tool_call_by_index: dict[object, _ToolCallDraft] = {}
        self._usage: Usage | None = None

    def add(self, event: Any) -> str:
        """Takes the next event, and returns the text that it adds."""
        self._usage = _read_usage(event.get("usage") or {}) or self._usage
        choices = event.get("choices")
        if not choices:
            return ""
        choice = choices[0]
        if finish_reason := text_field(choice.get("finish_reason")):
            self.finished = True
            self._stop_reason = _STOP_REASONS.get(finish_reason, StopReason.FINISHED)
        delta = choice.get("delta") or {}
        for piece in delta.get("tool_calls") or []:
            self._add_to_tool_call(piece)
        merge_extra_fields(self._extra_fields, without_keys(delta, *_STANDARD_DELTA_FIELDS))
        self._refusal_pieces.append(text_field(delta.get("refusal")))
        text = text_field(delta.get("content"))
        self._text_pieces.append(text)
        return text

    def reply(self) -> ModelReply:
        if refusal := join_well_formed(self._refusal_pieces):
            return ModelReply(Assistant(refusal), StopReason.REFUSED, self._usage)
        # The original's parts are the message's extra fields, and then each tool call's.
        parts = [self._extra_fields] + [draft.extra_fields for draft in self._tool_calls]
        message = Assistant(
            text=join_well_formed(self._text_pieces),
            calls=tuple(draft.tool_call() for draft in self._tool_calls),
            original=sendable_original(API_NAME, parts) if any(parts) else None,
        )
        return ModelReply(message, self._stop_reason, self._usage)

    def _add_to_tool_call(self, piece: Json) -> None:
        index = piece.get("index")
        tool_call_id = text_field(piece.get("id"))
        function = piece.get("function") or {}
        name = text_field(function.get("name"))

        draft = self._latest_tool_call_by_index.get(index)
        if draft is None or not draft.is_continued_by(index, tool_call_id, name):
            draft = _ToolCallDraft(tool_call_id)
            self._tool_calls.append(draft)
            self._latest_tool_call_by_index[index] = draft

        draft.name = draft.name or name
        arguments = function.get("arguments")
        if isinstance(arguments, dict):  # some servers send them parsed
            arguments = json.dumps(arguments)
        draft.argument_pieces.append(text_field(arguments))
        merge_extra_fields(draft.extra_fields, without_keys(piece, *_STANDARD_TOOL_CALL_FIELDS))


def _read_usage(usage: Json) -> Usage | None:
    if not usage.get("prompt_tokens"):
        return None
    details = usage.get("prompt_tokens_details") or {}
    return Usage(
        prompt_tokens=int(usage["prompt_tokens"]),
        completion_tokens=int(usage.get("completion_tokens") or 0),
        cached_tokens=int(details.get("cached_tokens") or 0),
    )
