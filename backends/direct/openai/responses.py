"""OpenAI's Responses API. The server stores nothing, so each request holds the whole history."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from backends.direct.entries import Assistant, Entry, User
from backends.direct.model import ModelReply, OnText, Query
from backends.direct.openai.responses_draft import API_NAME, ResponsesDraft
from backends.direct.openai.server import OpenAIServer
from backends.direct.optional import OptionalParts
from backends.direct.vendor_json import Json, sendable_arguments_text, with_tool_calls
from backends.toolbox import ToolListing
from backends.tools.calls import Image, ToolCall

# How a server declines each optional part of a request.
_COMPLAINTS = {"include": r"encrypted content is not supported|\Winclude['\"`:]"}


class ResponsesApi:
    def __init__(self, server: OpenAIServer) -> None:
        self._server = server
        self._optional = OptionalParts(_COMPLAINTS)

    async def complete(self, query: Query, on_text: OnText) -> ModelReply:
        return await self._optional.request(
            query.model,
            build_without=lambda declined: self._body(query, declined),
            send=lambda body: self._server.stream("/responses", body, ResponsesDraft(), on_text),
        )

    async def close(self) -> None:
        await self._server.close()

    def _body(self, query: Query, declined: Collection[str]) -> Json:
        body: Json = {
            "model": query.model,
            "instructions": query.system,
            "input": _as_items(query.entries),
            "store": False,
            "stream": True,
        }
        if "include" not in declined:
            body["include"] = ["reasoning.encrypted_content"]
        if query.tools:
            body["tools"] = [_tool_definition(tool) for tool in query.tools]
        if query.effort:
            body["reasoning"] = {"effort": query.effort}
        if query.cache_key and self._server.takes_cache_key:
            body["prompt_cache_key"] = query.cache_key
        return body


def _tool_definition(tool: ToolListing) -> Json:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.schema,
        "strict": False,  # strict mode would make every parameter required
    }


def _as_items(entries: Sequence[Entry]) -> list[Json]:
    items: list[Json] = []
    for entry in entries:
        if isinstance(entry, Assistant):
            items.extend(_assistant_items(entry))
            continue
        content = _content(entry.text, entry.images)
        if isinstance(entry, User):
            items.append({"type": "message", "role": "user", "content": content})
        else:
            items.append(
                {"type": "function_call_output", "call_id": entry.call_id, "output": content}
            )
    return items


def _content(text: str, images: Sequence[Image]) -> str | list[Json]:
    if not images:
        return text
    parts = [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in images]
    return [*parts, {"type": "input_text", "text": text}]


def _assistant_items(entry: Assistant) -> list[Json]:
    tool_calls = [_function_call(tool_call) for tool_call in entry.calls]
    if original := entry.original_parts(API_NAME):
        return with_tool_calls(original, tool_calls, part_type="function_call")
    if not entry.text.strip():
        return tool_calls
    return [{"type": "message", "role": "assistant", "content": entry.text}, *tool_calls]


def _function_call(tool_call: ToolCall) -> Json:
    return {
        "type": "function_call",
        "call_id": tool_call.id,
        "name": tool_call.name,
        "arguments": sendable_arguments_text(tool_call),
    }
