"""Anthropic's Messages API."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import anthropic
import httpx2

from backends.direct import http_errors
from backends.direct.history import Assistant, Entry, Thought, User
from backends.direct.model import (
    Json,
    ModelReply,
    OnText,
    Query,
    StopReason,
    join_well_formed,
    original,
    sendable_arguments,
    string,
    without,
)
from backends.direct.optional import OptionalParts
from backends.tools.calls import Image, ToolCall
from backends.types import Usage

API = "anthropic"
PREFIX = "ANTHROPIC"
DEFAULT_URL = "https://api.anthropic.com"
MAX_OUTPUT_TOKENS = 32_000
_CACHE = {"type": "ephemeral"}
_STOPS = {
    "max_tokens": StopReason.CUT_OFF,
    "model_context_window_exceeded": StopReason.CONTEXT_FULL,
    "refusal": StopReason.REFUSED,
}
_OPTIONAL = {
    "adaptive": r"adaptive",
    "effort": r"not support the effort|output_config: extra inputs",
    "thinking": r"not support thinking|thinking is not supported|thinking: extra inputs",
}
# A model without adaptive thinking gets a share of the output limit to think in.
_THINKING_SHARES = {"low": 1 / 8, "medium": 1 / 4, "high": 1 / 2, "xhigh": 3 / 4, "max": 3 / 4}
_MIN_THINKING_TOKENS = 1_024
_PLAIN_FIELDS = {"text": {"type", "text"}, "tool_use": {"type", "id", "name", "input"}}


class MessagesApi:
    def __init__(self, key: str, base_url: str, context_tokens: int) -> None:
        # Given no key at all, the SDK would look for a login and send it to `base_url`.
        self._client = anthropic.AsyncAnthropic(
            api_key=key or "unused",
            base_url=base_url or DEFAULT_URL,
            max_retries=0,
            timeout=anthropic.Timeout(600, connect=10),
        )
        self._options: anthropic.RequestOptions = {}
        if not key:
            self._options["headers"] = dict.fromkeys(("Authorization", "X-Api-Key"), anthropic.omit)
        self._max_tokens = min(MAX_OUTPUT_TOKENS, context_tokens // 4)
        self._optional = OptionalParts(_OPTIONAL)

    async def complete(self, query: Query, on_text: OnText) -> ModelReply:
        return await self._optional.request(
            query.model,
            lambda declined: self._body(query, declined),
            lambda body: self._stream(body, on_text),
        )

    async def close(self) -> None:
        await self._client.close()

    async def _stream(self, body: Json, on_text: OnText) -> ModelReply:
        draft = _Draft()
        try:
            # Not `messages.create`, which walks the whole history against its types on every
            # request and builds a model for each event. A test checks the body instead.
            stream = await self._client.post(
                "/v1/messages",
                body=body,
                options=self._options,
                cast_to=object,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
            async with stream:
                async for event in stream:
                    if text := draft.add(event):
                        await on_text(text)
        except anthropic.APIStatusError as error:
            response = error.response
            raise http_errors.from_response(
                response.status_code, response.headers, error.body, PREFIX
            ) from error
        except (anthropic.APIConnectionError, httpx2.RequestError) as error:
            raise http_errors.unreachable(error, PREFIX) from error
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise http_errors.unreadable(str(error), PREFIX) from error
        if not draft.stop_reason:
            raise http_errors.ended_early(stream.response.headers, PREFIX)
        return draft.reply()

    def _body(self, query: Query, declined: Collection[str]) -> Json:
        system, messages = _text(query.system), _messages(query.entries)
        if query.cache_key:
            # The tools and system prompt, which sessions share; the last request, in case many
            # blocks lie between the two; and this one.
            asked = [m["content"][-1] for m in messages[-3:] if m["role"] == "user"]
            for block in (system, *asked):
                block["cache_control"] = _CACHE
        body: Json = {
            "model": query.model,
            "max_tokens": self._max_tokens,
            "system": [system],
            "messages": messages,
            "stream": True,
        }
        if query.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in query.tools
            ]
        if query.effort and "effort" not in declined:
            body["output_config"] = {"effort": query.effort}
        if query.effort and (thinking := self._thinking(query.effort, declined)):
            body["thinking"] = thinking
        return body

    def _thinking(self, effort: str, declined: Collection[str]) -> Json | None:
        if "thinking" in declined:
            return None
        if "adaptive" not in declined:
            return {"type": "adaptive"}
        budget = max(int(self._max_tokens * _THINKING_SHARES.get(effort, 0)), _MIN_THINKING_TOKENS)
        return {"type": "enabled", "budget_tokens": budget} if budget < self._max_tokens else None


def _messages(entries: Sequence[Entry]) -> list[Json]:
    messages: list[Json] = []
    for entry in entries:
        role = "assistant" if isinstance(entry, Assistant) else "user"
        if not messages or messages[-1]["role"] != role:  # parallel results share one message
            messages.append({"role": role, "content": []})
        messages[-1]["content"] += _blocks(entry)
    return messages


def _blocks(entry: Entry) -> list[Json]:
    text = [_text(entry.text)] if entry.text.strip() else []
    if isinstance(entry, User):
        return [*map(_image, entry.images), *text]
    if isinstance(entry, Assistant):
        calls = map(_call, entry.calls)
        if blocks := entry.original_parts(API):
            return [
                block | next(calls) if block["type"] == "tool_use" else block for block in blocks
            ]
        thoughts = [_thought(t) for t in entry.thoughts if t.signature or t.redacted]
        return [*thoughts, *text, *calls]
    return [
        {
            "type": "tool_result",
            "tool_use_id": _id(entry.call_id),
            "content": [*text, *map(_image, entry.images)],
            "is_error": entry.failed,
        }
    ]


def _call(call: ToolCall) -> Json:
    arguments = sendable_arguments(call)
    return {"type": "tool_use", "id": _id(call.id), "name": call.name, "input": arguments}


def _id(call_id: str) -> str:
    """The history may hold another vendor's ids."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call_id)


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _image(image: Image) -> Json:
    source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
    return {"type": "image", "source": source}


def _thought(thought: Thought) -> Json:
    if thought.redacted:
        return {"type": "redacted_thinking", "data": thought.redacted}
    return {"type": "thinking", "thinking": thought.text, "signature": thought.signature}


@dataclass
class _Block:
    """A content block as its deltas arrive."""

    start: Json
    pieces: dict[str, list[str]] = field(default_factory=dict)  # of each field that is text
    citations: list[Json] = field(default_factory=list)

    def add(self, delta: Json) -> None:
        if "citation" in delta:
            self.citations.append(delta["citation"])
        for name, piece in without(delta, "type").items():
            if isinstance(piece, str):
                self.pieces.setdefault(name, []).append(piece)

    def text(self, name: str) -> str:
        return join_well_formed([string(self.start.get(name)), *self.pieces.get(name, ())])

    def call(self) -> ToolCall:
        arguments = self.text("partial_json") or json.dumps(self.start.get("input", {}))
        return ToolCall(str(self.start["id"]), str(self.start["name"]), arguments)

    def whole(self) -> Json:
        block = {name: value for name, value in self.start.items() if value is not None}
        block |= {name: self.text(name) for name in self.pieces if name != "partial_json"}
        if self.citations:
            block["citations"] = self.citations
        if block["type"] == "tool_use":
            return without(block, "input")
        if "partial_json" in self.pieces:  # a call that the server ran itself
            block["input"] = sendable_arguments(self.call())
        return block


class _Draft:
    """A reply as its events arrive."""

    def __init__(self) -> None:
        self.stop_reason = ""
        self._explanation = ""
        self._blocks: dict[int, _Block] = {}
        self._counts: dict[str, int] = {}

    def add(self, event: Any) -> str:
        """Returns the event's text."""
        with http_errors.reading(PREFIX):
            match event["type"]:
                case "message_start":
                    self._count(event["message"].get("usage"))
                case "content_block_start":
                    self._blocks[event["index"]] = _Block(event["content_block"])
                    return string(event["content_block"].get("text"))
                case "content_block_delta":
                    self._blocks[event["index"]].add(event["delta"])
                    return string(event["delta"].get("text"))
                case "message_delta":
                    self.stop_reason = string(event["delta"].get("stop_reason"))
                    details = event["delta"].get("stop_details") or {}
                    self._explanation = string(details.get("explanation"))
                    self._count(event.get("usage"))
        return ""

    def _count(self, usage: Json | None) -> None:
        """Each count is a running total."""
        self._counts |= {name: n for name, n in (usage or {}).items() if isinstance(n, int) and n}

    def reply(self) -> ModelReply:
        blocks = self._blocks.values()
        with http_errors.reading(PREFIX):
            text = "".join(block.text("text") for block in blocks if block.start["type"] == "text")
            calls = tuple(block.call() for block in blocks if block.start["type"] == "tool_use")
            parts = list(filter(_may_go_back, (block.whole() for block in blocks)))
            kept = None if all(map(_is_plain, parts)) else original(API, parts)
        message = Assistant(self._explanation or text, calls, original=kept)
        return ModelReply(message, _STOPS.get(self.stop_reason, StopReason.FINISHED), self._usage())

    def _usage(self) -> Usage | None:
        count = self._counts.get
        cached = count("cache_read_input_tokens", 0)
        prompt = count("input_tokens", 0) + count("cache_creation_input_tokens", 0) + cached
        if not prompt:
            return None
        return Usage(
            prompt_tokens=prompt, completion_tokens=count("output_tokens", 0), cached_tokens=cached
        )


def _may_go_back(block: Json) -> bool:
    """The API rejects blank text, and thinking that was cut off before its signature."""
    if block["type"] == "thinking":
        return bool(block.get("signature"))
    return block["type"] != "text" or bool(block.get("text", "").strip())


def _is_plain(block: Json) -> bool:
    """Whether the text and the calls that we store say all that the block does."""
    return block.keys() <= _PLAIN_FIELDS.get(block["type"], set())
