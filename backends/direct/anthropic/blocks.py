"""Turns a history into the messages and content blocks of Anthropic's API."""

from __future__ import annotations

import re
from collections.abc import Sequence

from backends.direct.anthropic.draft import API_NAME
from backends.direct.entries import Assistant, Entry, Thought, User
from backends.direct.vendor_json import Json, sendable_arguments, with_tool_calls
from backends.tools.calls import Image, ToolCall, ToolResult

_NOT_ALLOWED_IN_AN_ID = re.compile(r"[^A-Za-z0-9_-]")


def as_messages(entries: Sequence[Entry]) -> list[Json]:
    """Returns the entries as messages. Neighbouring entries of one role share a message."""
    messages: list[Json] = []
    for entry in entries:
        role = "assistant" if isinstance(entry, Assistant) else "user"
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        messages[-1]["content"].extend(_blocks(entry))
    return messages


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def _blocks(entry: Entry) -> list[Json]:
    if isinstance(entry, User):
        return _image_blocks(entry.images) + _text_blocks(entry.text)
    if isinstance(entry, Assistant):
        return _assistant_blocks(entry)
    return [_tool_result_block(entry)]


def _assistant_blocks(entry: Assistant) -> list[Json]:
    tool_calls = [_tool_use_block(tool_call) for tool_call in entry.calls]
    if original := entry.original_parts(API_NAME):
        return with_tool_calls(original, tool_calls, part_type="tool_use")
    # Reasoning that has no signature came from another vendor.
    thoughts = [
        _thinking_block(thought)
        for thought in entry.thoughts
        if thought.signature or thought.redacted
    ]
    return thoughts + _text_blocks(entry.text) + tool_calls


def _text_blocks(text: str) -> list[Json]:
    """Returns a block for the text, or none for blank text, which the API rejects."""
    return [text_block(text)] if text.strip() else []


def _image_blocks(images: Sequence[Image]) -> list[Json]:
    blocks = []
    for image in images:
        source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
        blocks.append({"type": "image", "source": source})
    return blocks


def _thinking_block(thought: Thought) -> Json:
    if thought.redacted:
        return {"type": "redacted_thinking", "data": thought.redacted}
    return {"type": "thinking", "thinking": thought.text, "signature": thought.signature}


def _tool_use_block(tool_call: ToolCall) -> Json:
    return {
        "type": "tool_use",
        "id": _acceptable_id(tool_call.id),
        "name": tool_call.name,
        "input": sendable_arguments(tool_call),
    }


def _tool_result_block(result: ToolResult) -> Json:
    return {
        "type": "tool_result",
        "tool_use_id": _acceptable_id(result.call_id),
        "content": _text_blocks(result.text) + _image_blocks(result.images),
        "is_error": result.failed,
    }


def _acceptable_id(tool_call_id: str) -> str:
    """Replaces the characters that this API rejects, which another vendor's id may hold."""
    return _NOT_ALLOWED_IN_AN_ID.sub("_", tool_call_id)
