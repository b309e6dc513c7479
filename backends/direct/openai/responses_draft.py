"""Puts a reply together from the events that OpenAI's Responses API streams."""

from __future__ import annotations

from typing import Any

from backends.answer import compose_answer
from backends.direct import http_errors
from backends.direct.entries import Assistant
from backends.direct.model import ModelReply, StopReason
from backends.direct.openai.server import PREFIX
from backends.direct.vendor_json import (
    Json,
    join_well_formed,
    sendable_original,
    text_field,
    without_keys,
)
from backends.text import well_formed
from backends.tools.calls import ToolCall
from backends.types import Usage

API_NAME = "responses"  # stored with each original reply


class ResponsesDraft:
    """A reply as its events arrive."""

    def __init__(self) -> None:
        self.finished = False
        self._stop_reason = StopReason.FINISHED
        self._text_pieces: list[str] = []
        self._items: list[Json] = []
        self._response: Json = {}  # as the last event gives it

    def add(self, event: Any) -> str:
        """Takes the next event, and returns the text that it adds."""
        match event.get("type"):
            case "response.output_text.delta":
                text = text_field(event["delta"])
                self._text_pieces.append(text)
                return text
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed":
                self._response = event["response"]
                self.finished = True
            case "response.incomplete":
                self._response = event["response"]
                self._stop_reason = _why_incomplete(self._response)
                self.finished = True
            case "response.failed":
                raise http_errors.from_stream(event["response"].get("error"), PREFIX)
            case "error":
                raise http_errors.from_stream(event, PREFIX)
        return ""

    def reply(self) -> ModelReply:
        items = self._items or self._response.get("output") or []
        messages = [item for item in items if item["type"] == "message"]
        refusal = "".join(_content_field(message, "refusal") for message in messages)
        if refusal:
            return ModelReply(Assistant(refusal), StopReason.REFUSED, self._usage())

        tool_calls = tuple(_read_tool_call(item) for item in items if _is_tool_call(item))
        streamed_text = join_well_formed(self._text_pieces)
        if streamed_text and not messages:  # it was cut off before its message was done
            message = Assistant(streamed_text, tool_calls)
        else:
            # A model may comment on its work in one message, and answer in the next.
            text = compose_answer([_content_field(message, "text") for message in messages])
            original = sendable_original(API_NAME, [_as_part(item) for item in items])
            message = Assistant(text, tool_calls, original=original)
        return ModelReply(message, self._stop_reason, self._usage())

    def _usage(self) -> Usage | None:
        usage = self._response.get("usage") or {}
        if not usage.get("input_tokens"):
            return None
        details = usage.get("input_tokens_details") or {}
        return Usage(
            prompt_tokens=int(usage["input_tokens"]),
            completion_tokens=int(usage.get("output_tokens") or 0),
            cached_tokens=int(details.get("cached_tokens") or 0),
        )


def _why_incomplete(response: Json) -> StopReason:
    details = response.get("incomplete_details") or {}
    return StopReason.REFUSED if details.get("reason") == "content_filter" else StopReason.CUT_OFF


def _content_field(message: Json, name: str) -> str:
    """Joins one field, "text" or "refusal", from all the parts of a message's content."""
    return join_well_formed(text_field(part.get(name)) for part in message["content"])


def _is_tool_call(item: Json) -> bool:
    return item.get("type") == "function_call"


def _read_tool_call(item: Json) -> ToolCall:
    return ToolCall(
        id=text_field(item.get("call_id")),
        name=text_field(item.get("name")) or "unnamed",
        arguments=well_formed(text_field(item.get("arguments"))),
    )


def _as_part(item: Json) -> Json:
    """Returns an item as a part of an `OriginalReply`, which keeps no arguments of its own."""
    return without_keys(item, "arguments") if _is_tool_call(item) else item
