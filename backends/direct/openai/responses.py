"""OpenAI's Responses API. The server stores nothing, so each request holds the whole history."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from backends.answer import compose_answer
from backends.direct import http_errors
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
from backends.direct.openai.server import PREFIX, OpenAIServer
from backends.direct.optional import OptionalParts
from backends.tools.calls import Image, ToolCall
from backends.types import Usage

API = "responses"
_OPTIONAL = {"include": r"encrypted content is not supported|\Winclude['\"`:]"}


class ResponsesApi:
    def __init__(self, server: OpenAIServer) -> None:
        self._server = server
        self._optional = OptionalParts(_OPTIONAL)

    async def complete(self, query: Query, on_text: OnText) -> ModelReply:
        return await self._optional.request(
            query.model,
            lambda declined: self._body(query, declined),
            lambda body: self._server.stream("/responses", body, _Draft(), on_text),
        )

    async def close(self) -> None:
        await self._server.close()

    def _body(self, query: Query, declined: Collection[str]) -> Json:
        body: Json = {
            "model": query.model,
            "instructions": query.system,
            "input": [item for entry in query.entries for item in _items(entry)],
            "store": False,
            "stream": True,
        }
        if "include" not in declined:
            body["include"] = ["reasoning.encrypted_content"]
        if query.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.schema,
                    "strict": False,  # which would make every parameter required
                }
                for tool in query.tools
            ]
        if query.effort:
            body["reasoning"] = {"effort": query.effort}
        if query.cache_key and self._server.takes_cache_key:
            body["prompt_cache_key"] = query.cache_key
        return body


def _items(entry: Entry) -> list[Json]:
    if isinstance(entry, Assistant):
        return _assistant(entry)
    content = _content(entry.text, entry.images)
    if isinstance(entry, User):
        return [{"type": "message", "role": "user", "content": content}]
    return [{"type": "function_call_output", "call_id": entry.call_id, "output": content}]


def _content(text: str, images: Collection[Image]) -> str | list[Json]:
    if not images:
        return text
    parts = [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in images]
    return [*parts, {"type": "input_text", "text": text}]


def _assistant(entry: Assistant) -> list[Json]:
    calls = map(_call, entry.calls)
    if items := entry.original_parts(API):
        return [item | next(calls) if _is_call(item) else item for item in items]
    message = {"type": "message", "role": "assistant", "content": entry.text}
    return [message, *calls] if entry.text.strip() else list(calls)


def _call(call: ToolCall) -> Json:
    return {
        "type": "function_call",
        "call_id": call.id,
        "name": call.name,
        "arguments": arguments_text(call),
    }


def _is_call(item: Json) -> bool:
    return item.get("type") == "function_call"


class _Draft:
    def __init__(self) -> None:
        self.finished = False
        self._deltas: list[str] = []
        self._items: list[Json] = []
        self._response: Json = {}
        self._stop = StopReason.FINISHED

    def add(self, event: Any) -> str:
        match event.get("type"):
            case "response.output_text.delta":
                self._deltas.append(string(event["delta"]))
                return self._deltas[-1]
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed":
                self.finished, self._response = True, event["response"]
            case "response.incomplete":
                self.finished, self._response = True, event["response"]
                reason = (self._response.get("incomplete_details") or {}).get("reason")
                self._stop = (
                    StopReason.REFUSED if reason == "content_filter" else StopReason.CUT_OFF
                )
            case "response.failed":
                raise http_errors.from_response(200, {}, event["response"].get("error"), PREFIX)
            case "error":
                raise http_errors.from_response(200, {}, event, PREFIX)
        return ""

    def reply(self) -> ModelReply:
        items = self._items or self._response.get("output") or []
        messages = [item for item in items if item["type"] == "message"]
        if refusal := "".join(_field(message, "refusal") for message in messages):
            return ModelReply(Assistant(refusal), StopReason.REFUSED, self._usage())
        calls = tuple(_read_call(item) for item in items if _is_call(item))
        if not messages and (
            text := join_well_formed(self._deltas)
        ):  # cut off before its item was done
            return ModelReply(Assistant(text, calls), self._stop, self._usage())
        # A model may comment on its work in one message, and answer in the next.
        text = compose_answer([_field(message, "text") for message in messages])
        kept = original(
            API, [without(item, "arguments") if _is_call(item) else item for item in items]
        )
        return ModelReply(Assistant(text, calls, original=kept), self._stop, self._usage())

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


def _field(message: Json, name: str) -> str:
    return join_well_formed([string(part.get(name)) for part in message["content"]])


def _read_call(item: Json) -> ToolCall:
    name = string(item.get("name")) or "unnamed"
    return ToolCall(
        string(item.get("call_id")), name, join_well_formed([string(item.get("arguments"))])
    )
