"""Puts a reply together from the events that Anthropic's API streams."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from backends.direct.entries import Assistant, OriginalReply
from backends.direct.model import ModelReply, StopReason
from backends.direct.vendor_json import (
    Json,
    join_well_formed,
    sendable_arguments,
    sendable_original,
    text_field,
    without_keys,
)
from backends.tools.calls import ToolCall
from backends.types import Usage

API_NAME = "anthropic"  # stored with each original reply

_STOP_REASONS = {
    "max_tokens": StopReason.CUT_OFF,
    "model_context_window_exceeded": StopReason.CONTEXT_FULL,
    "refusal": StopReason.REFUSED,
}
# For each type of block, the fields that an `Assistant` entry holds by itself.
_PLAIN_FIELDS = {"text": {"type", "text"}, "tool_use": {"type", "id", "name", "input"}}


class MessagesDraft:
    """A reply as its events arrive."""

    def __init__(self) -> None:
        self._stop_reason = ""
        self._stop_explanation = ""  # a refusal may come with one
        self._blocks: dict[int, _BlockDraft] = {}
        self._token_counts: dict[str, int] = {}

    @property
    def finished(self) -> bool:
        return bool(self._stop_reason)

    def add(self, event: Any) -> str:
        """Takes the next event, and returns the text that it adds."""
        match event["type"]:
            case "message_start":
                self._update_counts(event["message"].get("usage"))
            case "content_block_start":
                self._blocks[event["index"]] = _BlockDraft(event["content_block"])
                return text_field(event["content_block"].get("text"))
            case "content_block_delta":
                self._blocks[event["index"]].add(event["delta"])
                return text_field(event["delta"].get("text"))
            case "message_delta":
                self._stop_reason = text_field(event["delta"].get("stop_reason"))
                details = event["delta"].get("stop_details") or {}
                self._stop_explanation = text_field(details.get("explanation"))
                self._update_counts(event.get("usage"))
        return ""

    def reply(self) -> ModelReply:
        blocks = self._blocks.values()
        text = "".join(block.field_text("text") for block in blocks if block.type == "text")
        tool_calls = tuple(block.tool_call() for block in blocks if block.type == "tool_use")
        message = Assistant(self._stop_explanation or text, tool_calls, original=self._original())
        stop_reason = _STOP_REASONS.get(self._stop_reason, StopReason.FINISHED)
        return ModelReply(message, stop_reason, self._usage())

    def _update_counts(self, usage: Json | None) -> None:
        """Keeps the latest token counts. One that is null or 0 does not replace an earlier one."""
        for name, count in (usage or {}).items():
            if isinstance(count, int) and count:
                self._token_counts[name] = count

    def _original(self) -> OriginalReply | None:
        """Returns the blocks to send back later, or None if the text and tool calls say it all."""
        parts = [block.as_part() for block in self._blocks.values()]
        parts = [part for part in parts if _may_be_sent_back(part)]
        if all(_is_plain(part) for part in parts):
            return None
        return sendable_original(API_NAME, parts)

    def _usage(self) -> Usage | None:
        counts = self._token_counts
        read_from_cache = counts.get("cache_read_input_tokens", 0)
        written_to_cache = counts.get("cache_creation_input_tokens", 0)
        prompt_tokens = counts.get("input_tokens", 0) + written_to_cache + read_from_cache
        if not prompt_tokens:
            return None
        return Usage(
            prompt_tokens=prompt_tokens,
            completion_tokens=counts.get("output_tokens", 0),
            cached_tokens=read_from_cache,
        )


@dataclass
class _BlockDraft:
    """A content block as its deltas arrive."""

    start: Json  # the block as its first event gave it
    pieces: dict[str, list[str]] = field(default_factory=dict)  # of each field that is text
    citations: list[Json] = field(default_factory=list)

    @property
    def type(self) -> object:
        return self.start["type"]

    def add(self, delta: Json) -> None:
        if "citation" in delta:
            self.citations.append(delta["citation"])
        for name, piece in without_keys(delta, "type").items():
            if isinstance(piece, str):
                self.pieces.setdefault(name, []).append(piece)

    def field_text(self, name: str) -> str:
        beginning = text_field(self.start.get(name))
        return join_well_formed([beginning, *self.pieces.get(name, [])])

    def tool_call(self) -> ToolCall:
        arguments = self.field_text("partial_json") or json.dumps(self.start.get("input", {}))
        return ToolCall(str(self.start["id"]), str(self.start["name"]), arguments)

    def as_part(self) -> Json:
        """Returns the whole block, as a part of an `OriginalReply`."""
        part = {name: value for name, value in self.start.items() if value is not None}
        for name in self.pieces:
            if name != "partial_json":
                part[name] = self.field_text(name)
        if self.citations:
            part["citations"] = self.citations
        if part["type"] == "tool_use":  # its arguments are stored with the tool call
            return without_keys(part, "input")
        if "partial_json" in self.pieces:  # a tool call that the server ran itself
            part["input"] = sendable_arguments(self.tool_call())
        return part


def _may_be_sent_back(part: Json) -> bool:
    """Returns false for blank text, and for thinking with no signature: the API rejects both."""
    if part["type"] == "thinking":
        return bool(part.get("signature"))
    if part["type"] == "text":
        return bool(part.get("text", "").strip())
    return True


def _is_plain(part: Json) -> bool:
    plain_fields = _PLAIN_FIELDS.get(part["type"], set())
    return plain_fields.issuperset(part)
