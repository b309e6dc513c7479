"""Anthropic's Messages API: the body of a request, and the stream that answers it."""

from __future__ import annotations

import json
from collections.abc import Collection

import anthropic
import httpx2

from backends.direct import http_errors
from backends.direct.anthropic.blocks import as_messages, text_block
from backends.direct.anthropic.draft import MessagesDraft
from backends.direct.model import ModelReply, OnText, Query
from backends.direct.optional import OptionalParts
from backends.direct.streaming import read_reply
from backends.direct.vendor_json import Json
from backends.toolbox import ToolListing

PREFIX = "ANTHROPIC"
DEFAULT_URL = "https://api.anthropic.com"
MAX_OUTPUT_TOKENS = 32_000
_READ_SECONDS = 600
_CONNECT_SECONDS = 10

# How a server declines each optional part of a request.
_COMPLAINTS = {
    "adaptive": r"adaptive",
    "effort": r"not support the effort|output_config: extra inputs",
    "thinking": r"not support thinking|thinking is not supported|thinking: extra inputs",
}
# A model without adaptive thinking gets a share of the output limit to think in.
_THINKING_SHARES = {"low": 1 / 8, "medium": 1 / 4, "high": 1 / 2, "xhigh": 3 / 4, "max": 3 / 4}
_MIN_THINKING_TOKENS = 1_024


class MessagesApi:
    def __init__(self, key: str, base_url: str, context_tokens: int) -> None:
        # Given no key at all, the SDK would look for a login and send it to `base_url`.
        self._client = anthropic.AsyncAnthropic(
            api_key=key or "unused",
            base_url=base_url or DEFAULT_URL,
            max_retries=0,
            timeout=anthropic.Timeout(_READ_SECONDS, connect=_CONNECT_SECONDS),
        )
        self._options: anthropic.RequestOptions = {}
        if not key:
            self._options["headers"] = {
                "Authorization": anthropic.omit,
                "X-Api-Key": anthropic.omit,
            }
        self._max_tokens = min(MAX_OUTPUT_TOKENS, context_tokens // 4)
        self._optional = OptionalParts(_COMPLAINTS)

    async def complete(self, query: Query, on_text: OnText) -> ModelReply:
        return await self._optional.request(
            query.model,
            build_without=lambda declined: self._body(query, declined),
            send=lambda body: self._stream(body, on_text),
        )

    async def close(self) -> None:
        await self._client.close()

    async def _stream(self, body: Json, on_text: OnText) -> ModelReply:
        draft = MessagesDraft()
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
                return await read_reply(stream, stream.response.headers, draft, on_text, PREFIX)
        except anthropic.APIStatusError as error:
            response = error.response
            raise http_errors.from_response(
                response.status_code, response.headers, error.body, PREFIX
            ) from error
        except (anthropic.APIConnectionError, httpx2.RequestError) as error:
            raise http_errors.unreachable(error, PREFIX) from error
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise http_errors.unreadable(str(error), PREFIX) from error

    def _body(self, query: Query, declined: Collection[str]) -> Json:
        system = text_block(query.system)
        messages = as_messages(query.entries)
        if query.cache_key:
            _mark_for_caching(system, messages)
        body: Json = {
            "model": query.model,
            "max_tokens": self._max_tokens,
            "system": [system],
            "messages": messages,
            "stream": True,
        }
        if query.tools:
            body["tools"] = [_tool_definition(tool) for tool in query.tools]
        if query.effort:
            if "effort" not in declined:
                body["output_config"] = {"effort": query.effort}
            if thinking := self._thinking(query.effort, declined):
                body["thinking"] = thinking
        return body

    def _thinking(self, effort: str, declined: Collection[str]) -> Json | None:
        if "thinking" in declined:
            return None
        if "adaptive" not in declined:
            return {"type": "adaptive"}
        share = _THINKING_SHARES.get(effort, 0)
        budget = max(int(self._max_tokens * share), _MIN_THINKING_TOKENS)
        if budget >= self._max_tokens:  # it would leave no room for the answer
            return None
        return {"type": "enabled", "budget_tokens": budget}


def _mark_for_caching(system: Json, messages: list[Json]) -> None:
    """Marks the places up to which the server should cache the request.

    They are the system prompt, which sessions share; the end of this request; and the end of the
    one before, since the server looks back only so many blocks for what it has cached.
    """
    marked = [system]
    for message in messages[-3:]:
        if message["role"] == "user":
            marked.append(message["content"][-1])
    for block in marked:
        block["cache_control"] = {"type": "ephemeral"}


def _tool_definition(tool: ToolListing) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
