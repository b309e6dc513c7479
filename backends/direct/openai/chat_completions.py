"""The chat completions API, on OpenAI or any compatible server."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import zip_longest

from backends.direct.entries import Assistant, Entry, User
from backends.direct.model import ModelReply, OnText, Query
from backends.direct.openai.chat_draft import API_NAME, ChatDraft
from backends.direct.openai.server import OpenAIServer
from backends.direct.optional import OptionalParts
from backends.direct.vendor_json import Json, sendable_arguments_text
from backends.toolbox import ToolListing
from backends.tools.calls import Image, ToolCall, ToolResult

# How a server declines each optional part of a request.
_COMPLAINTS = {"usage": r"stream_options"}


class ChatCompletionsApi:
    def __init__(self, server: OpenAIServer) -> None:
        self._server = server
        self._optional = OptionalParts(_COMPLAINTS)

    async def complete(self, query: Query, on_text: OnText) -> ModelReply:
        return await self._optional.request(
            query.model,
            build_without=lambda declined: self._body(query, declined),
            send=lambda body: self._server.stream("/chat/completions", body, ChatDraft(), on_text),
        )

    async def close(self) -> None:
        await self._server.close()

    def _body(self, query: Query, declined: Collection[str]) -> Json:
        messages = [{"role": "system", "content": query.system}, *_as_messages(query.entries)]
        body: Json = {"model": query.model, "messages": messages, "stream": True}
        if "usage" not in declined:
            body["stream_options"] = {"include_usage": True}
        if query.tools:
            body["tools"] = [_tool_definition(tool) for tool in query.tools]
        if query.effort:
            body["reasoning_effort"] = query.effort
        if query.cache_key and self._server.takes_cache_key:
            body["prompt_cache_key"] = query.cache_key
        return body


def _tool_definition(tool: ToolListing) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function}


def _as_messages(entries: Sequence[Entry]) -> list[Json]:
    """Returns the entries as messages.

    A tool's message cannot hold images, so those follow the last result, in a user's message.
    """
    messages = []
    images_from_tools: list[Image] = []
    for entry, next_entry in zip_longest(entries, entries[1:]):
        if isinstance(entry, User):
            messages.append(_user_message(entry.text, entry.images))
        elif isinstance(entry, Assistant):
            messages.append(_assistant_message(entry))
        else:
            messages.append({"role": "tool", "tool_call_id": entry.call_id, "content": entry.text})
            images_from_tools.extend(entry.images)
            if images_from_tools and not isinstance(next_entry, ToolResult):
                caption = "The images that those calls read:"
                messages.append(_user_message(caption, images_from_tools))
                images_from_tools = []
    return messages


def _user_message(text: str, images: Sequence[Image]) -> Json:
    if not images:
        return {"role": "user", "content": text}
    parts = [{"type": "image_url", "image_url": {"url": image.url}} for image in images]
    return {"role": "user", "content": [*parts, {"type": "text", "text": text}]}


def _assistant_message(entry: Assistant) -> Json:
    """Rebuilds the message, with the extra fields that the server put on it and its tool calls."""
    if original := entry.original_parts(API_NAME):
        message_extras, *tool_call_extras = original
    else:
        message_extras = {}
        tool_call_extras = [{} for _ in entry.calls]
    message = message_extras | {"role": "assistant", "content": entry.text}
    if entry.calls:
        message["tool_calls"] = [
            extras | _function_call(tool_call)
            for extras, tool_call in zip(tool_call_extras, entry.calls, strict=True)
        ]
    # Reasoning that has a signature came from Anthropic.
    reasoning = "".join(thought.text for thought in entry.thoughts if not thought.signature)
    if reasoning:
        message["reasoning_content"] = reasoning
    return message


def _function_call(tool_call: ToolCall) -> Json:
    function = {"name": tool_call.name, "arguments": sendable_arguments_text(tool_call)}
    return {"type": "function", "id": tool_call.id, "function": function}
