"""Anthropic's Messages API."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import anthropic
import httpx2

from backends.api import failure
from backends.api.history import Assistant, Entry, Thought, User
from backends.api.model import OnText, Query, Reply, Stop, joined, sendable_arguments, string
from backends.tools.calls import Image, ToolCall
from backends.types import Usage

Json = dict[str, Any]
PREFIX = "ANTHROPIC"
DEFAULT_URL = "https://api.anthropic.com"
MAX_OUTPUT_TOKENS = 32_000
_CACHE = {"type": "ephemeral"}
_STOPS = {
    "max_tokens": Stop.CUT_OFF,
    "model_context_window_exceeded": Stop.CUT_OFF,
    "refusal": Stop.REFUSED,
}


class Messages:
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

    async def complete(self, query: Query, on_text: OnText) -> Reply:
        draft = _Draft()
        try:
            # Not `messages.create`, which walks the whole history against its types on every
            # request and builds a model for each event. A test checks the body instead.
            stream = await self._client.post(
                "/v1/messages",
                body=self._body(query),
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
            raise failure.from_response(
                response.status_code, response.headers, error.body, PREFIX
            ) from error
        except (anthropic.APIConnectionError, httpx2.RequestError) as error:
            raise failure.unreachable(error, PREFIX) from error
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise failure.unreadable(str(error), PREFIX) from error
        if not draft.stop_reason:
            raise failure.ended_early(stream.response.headers, PREFIX)
        return draft.reply()

    async def close(self) -> None:
        await self._client.close()

    def _body(self, query: Query) -> Json:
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
        if query.effort:
            body["output_config"] = {"effort": query.effort}
        return body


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
        thoughts = [_thought(t) for t in entry.thoughts if t.signature or t.redacted]
        calls = [
            {"type": "tool_use", "id": _id(c.id), "name": c.name, "input": sendable_arguments(c)}
            for c in entry.calls
        ]
        return [*thoughts, *text, *calls]
    return [
        {
            "type": "tool_result",
            "tool_use_id": _id(entry.call_id),
            "content": [*text, *map(_image, entry.images)],
            "is_error": entry.failed,
        }
    ]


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
    start: Json
    pieces: list[str] = field(default_factory=list)
    signature: str = ""


class _Draft:
    """A reply as its events arrive."""

    def __init__(self) -> None:
        self.stop_reason = ""
        self._explanation = ""
        self._blocks: dict[int, _Block] = {}
        self._counts: dict[str, int] = {}

    def add(self, event: Any) -> str:
        """Returns the event's text."""
        with failure.reading(PREFIX):
            match event["type"]:
                case "message_start":
                    self._count(event["message"].get("usage"))
                case "content_block_start":
                    start = event["content_block"]
                    text = string(start.get("text"))
                    self._blocks[event["index"]] = _Block(start, [text])
                    return text
                case "content_block_delta":
                    block, delta = self._blocks[event["index"]], event["delta"]
                    text = string(delta.get("text"))
                    block.pieces.append(
                        text or string(delta.get("partial_json") or delta.get("thinking"))
                    )
                    block.signature += string(delta.get("signature"))
                    return text
                case "message_delta":
                    self.stop_reason = string(event["delta"].get("stop_reason"))
                    details = event["delta"].get("stop_details") or {}
                    self._explanation = string(details.get("explanation"))
                    self._count(event.get("usage"))
        return ""

    def _count(self, usage: Json | None) -> None:
        """Each count is a running total."""
        self._counts |= {name: n for name, n in (usage or {}).items() if isinstance(n, int) and n}

    def reply(self) -> Reply:
        texts, calls, thoughts = [], [], []
        with failure.reading(PREFIX):
            for block in self._blocks.values():
                start, body = block.start, joined(block.pieces)
                match start["type"]:
                    case "text":
                        texts.append(body)
                    case "tool_use":
                        arguments = body or json.dumps(start.get("input", {}))
                        calls.append(ToolCall(str(start["id"]), str(start["name"]), arguments))
                    case "thinking":
                        thoughts.append(Thought(body, block.signature))
                    case "redacted_thinking":
                        thoughts.append(Thought(redacted=string(start["data"])))
        message = Assistant(self._explanation or "".join(texts), tuple(calls), tuple(thoughts))
        return Reply(message, _STOPS.get(self.stop_reason, Stop.FINISHED), self._usage())

    def _usage(self) -> Usage | None:
        count = self._counts.get
        cached = count("cache_read_input_tokens", 0)
        prompt = count("input_tokens", 0) + count("cache_creation_input_tokens", 0) + cached
        if not prompt:
            return None
        return Usage(
            prompt_tokens=prompt, completion_tokens=count("output_tokens", 0), cached_tokens=cached
        )
