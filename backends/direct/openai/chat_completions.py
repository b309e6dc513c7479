"""Chat completions, on OpenAI or any compatible server."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from backends.direct.history import Assistant, Entry, User
from backends.direct.model import (
    Json,
    ModelReply,
    OnText,
    Query,
    StopReason,
    arguments_text,
    join_well_formed,
    original,
    string,
    without,
)
from backends.direct.openai.chat_deltas import merge
from backends.direct.openai.server import OpenAIServer
from backends.direct.optional import OptionalParts
from backends.tools.calls import Image, ToolCall, ToolResult
from backends.types import Usage

API = "chat"
_OPTIONAL = {"usage": "stream_options"}
_STOPS = {"length": StopReason.CUT_OFF, "content_filter": StopReason.REFUSED}


class ChatCompletionsApi:
    def __init__(self, server: OpenAIServer) -> None:
        self._server = server
        self._optional = OptionalParts(_OPTIONAL)

    async def complete(self, query: Query, on_text: OnText) -> ModelReply:
        return await self._optional.request(
            query.model,
            lambda declined: self._body(query, declined),
            lambda body: self._server.stream("/chat/completions", body, _Draft(), on_text),
        )

    async def close(self) -> None:
        await self._server.close()

    def _body(self, query: Query, declined: Collection[str]) -> Json:
        messages = [{"role": "system", "content": query.system}, *_messages(query.entries)]
        body: Json = {"model": query.model, "messages": messages, "stream": True}
        if "usage" not in declined:
            body["stream_options"] = {"include_usage": True}
        if query.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": t.name,
                        "description": t.description,
                        "parameters": t.schema,
                    },
                }
                for t in query.tools
            ]
        if query.effort:
            body["reasoning_effort"] = query.effort
        if query.cache_key and self._server.takes_cache_key:
            body["prompt_cache_key"] = query.cache_key
        return body


def _messages(entries: Sequence[Entry]) -> Iterator[Json]:
    seen: list[Image] = []  # a tool message cannot hold images, so they follow the last one
    for entry, following in zip(entries, [*entries[1:], None], strict=False):
        if isinstance(entry, User):
            yield _user(entry.text, entry.images)
        elif isinstance(entry, Assistant):
            yield _assistant(entry)
        else:
            yield {"role": "tool", "tool_call_id": entry.call_id, "content": entry.text}
            seen += entry.images
            if seen and not isinstance(following, ToolResult):
                yield _user("The images that those calls read:", seen)
                seen = []


def _user(text: str, images: Sequence[Image]) -> Json:
    if not images:
        return {"role": "user", "content": text}
    parts = [{"type": "image_url", "image_url": {"url": image.url}} for image in images]
    return {"role": "user", "content": [*parts, {"type": "text", "text": text}]}


def _assistant(entry: Assistant) -> Json:
    # The server's own fields on the message, and then those on each call.
    on_message, *on_calls = entry.original_parts(API) or [{}] * (1 + len(entry.calls))
    message: Json = on_message | {"role": "assistant", "content": entry.text}
    if entry.calls:
        pairs = zip(on_calls, entry.calls, strict=True)
        message["tool_calls"] = [fields | _call(call) for fields, call in pairs]
    if reasoning := "".join(thought.text for thought in entry.thoughts if not thought.signature):
        message["reasoning_content"] = reasoning
    return message


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": arguments_text(call)}
    return {"type": "function", "id": call.id, "function": function}


@dataclass
class _DraftCall:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    unknown: Json = field(default_factory=dict)


class _Draft:
    def __init__(self) -> None:
        self.finished = False
        self._stop = StopReason.FINISHED
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._unknown: Json = {}
        self._calls: list[_DraftCall] = []
        self._call_at: dict[object, _DraftCall] = {}
        self._usage: Usage | None = None

    def add(self, event: Any) -> str:
        if (usage := event.get("usage")) and usage.get("prompt_tokens"):
            details = usage.get("prompt_tokens_details") or {}
            self._usage = Usage(
                prompt_tokens=int(usage["prompt_tokens"]),
                completion_tokens=int(usage.get("completion_tokens") or 0),
                cached_tokens=int(details.get("cached_tokens") or 0),
            )
        choice = (event.get("choices") or [{}])[0]
        if reason := string(choice.get("finish_reason")):
            self.finished, self._stop = True, _STOPS.get(reason, StopReason.FINISHED)
        delta = choice.get("delta") or {}
        for piece in delta.get("tool_calls") or ():
            self._add_call(piece)
        merge(self._unknown, without(delta, "role", "content", "refusal", "tool_calls"))
        self._refusal.append(string(delta.get("refusal")))
        self._text.append(string(delta.get("content")))
        return self._text[-1]

    def _add_call(self, piece: Json) -> None:
        # Servers differ: some leave out the index or the id, or give every call index 0.
        index, call_id = piece.get("index"), string(piece.get("id"))
        function = piece.get("function") or {}
        name, arguments = string(function.get("name")), function.get("arguments")
        call = self._call_at.get(index)
        if call is None or (name and call.name and (index is None or call_id not in ("", call.id))):
            call = self._call_at[index] = _DraftCall(call_id)
            self._calls.append(call)
        call.name = call.name or name
        call.arguments.append(
            json.dumps(arguments) if isinstance(arguments, dict) else string(arguments)
        )
        merge(call.unknown, without(piece, "index", "id", "type", "function"))

    def reply(self) -> ModelReply:
        if refusal := join_well_formed(self._refusal):
            return ModelReply(Assistant(refusal), StopReason.REFUSED, self._usage)
        calls = [
            ToolCall(c.id, c.name or "unnamed", join_well_formed(c.arguments)) for c in self._calls
        ]
        unknown = [self._unknown, *(call.unknown for call in self._calls)]
        kept = original(API, unknown) if any(unknown) else None
        message = Assistant(join_well_formed(self._text), tuple(calls), original=kept)
        return ModelReply(message, self._stop, self._usage)
