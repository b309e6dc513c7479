"""Chat completions, on OpenAI or any compatible server."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import openai

from backends.api import failure
from backends.api.history import Assistant, Entry, Thought, User
from backends.api.model import OnText, Query, Reply, Stop, joined, sendable_arguments, string
from backends.tools.calls import Image, ToolCall, ToolResult
from backends.types import Usage

Json = dict[str, Any]
PREFIX = "OPENAI"
DEFAULT_URL = "https://api.openai.com/v1"
_STOPS = {"length": Stop.CUT_OFF, "content_filter": Stop.REFUSED}


class ChatCompletions:
    def __init__(self, key: str, base_url: str) -> None:
        self._client = openai.AsyncOpenAI(
            api_key=key or "unused",
            base_url=base_url or DEFAULT_URL,
            max_retries=0,
            http_client=openai.DefaultAioHttpClient(),  # half the CPU time of the default
            # The turn has its own clock, and a local model can think for a long time.
            timeout=openai.Timeout(600 if not base_url else None, connect=10),
        )
        self._options: openai.RequestOptions = {}
        if not key:
            self._options["headers"] = {"Authorization": openai.omit}
        self._is_openai = (base_url or DEFAULT_URL).rstrip("/") == DEFAULT_URL
        self._asks_for_usage = True

    async def complete(self, query: Query, on_text: OnText) -> Reply:
        body = self._body(query)
        try:
            return await self._request(body, on_text)
        except failure.Rejected as rejected:
            if "stream_options" not in body or "stream_options" not in str(rejected):
                raise
        self._asks_for_usage = False
        return await self._request(self._body(query), on_text)

    async def close(self) -> None:
        await self._client.close()

    def _body(self, query: Query) -> Json:
        messages = [{"role": "system", "content": query.system}, *_messages(query.entries)]
        body: Json = {"model": query.model, "messages": messages, "stream": True}
        if self._asks_for_usage:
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
        if query.cache_key and self._is_openai:  # other servers may reject what they do not know
            body["prompt_cache_key"] = query.cache_key
        return body

    async def _request(self, body: Json, on_text: OnText) -> Reply:
        draft = _Draft()
        try:
            # Not `chat.completions.create`, which walks the whole history against its types on
            # every request and builds a model for each chunk. A test checks the body instead.
            stream = await self._client.post(
                "/chat/completions",
                content=json.dumps(body).encode(),
                options=self._options,
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
            async with stream:
                async for chunk in stream:
                    if text := draft.add(chunk):
                        await on_text(text)
        except openai.APIStatusError as error:
            response = error.response
            raise failure.from_response(
                response.status_code, response.headers, error.body, PREFIX
            ) from error
        except openai.APIConnectionError as error:
            raise failure.unreachable(error, PREFIX) from error
        except openai.APIError as error:
            raise failure.from_response(200, {}, error.body, PREFIX) from error
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise failure.unreadable(str(error), PREFIX) from error
        if not draft.finish_reason:
            raise failure.ended_early(stream.response.headers, PREFIX)
        return draft.reply()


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
    urls = (f"data:{image.media_type};base64,{image.base64}" for image in images)
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return {"role": "user", "content": [*parts, {"type": "text", "text": text}]}


def _assistant(entry: Assistant) -> Json:
    message: Json = {"role": "assistant", "content": entry.text}
    if entry.calls:
        message["tool_calls"] = [
            {
                "type": "function",
                "id": call.id,
                "function": {
                    "name": call.name,
                    "arguments": json.dumps(sendable_arguments(call), ensure_ascii=False),
                },
            }
            for call in entry.calls
        ]
        # Not OpenAI's, but servers that send this field want it back beside the calls.
        if reasoning := "".join(t.text for t in entry.thoughts if not t.signature):
            message["reasoning_content"] = reasoning
    return message


@dataclass
class _DraftCall:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class _Draft:
    """A reply as its chunks arrive."""

    def __init__(self) -> None:
        self.finish_reason = ""
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[_DraftCall] = []
        self._call_at: dict[object, _DraftCall] = {}
        self._usage: Usage | None = None

    def add(self, chunk: Any) -> str:
        """Returns the chunk's text."""
        with failure.reading(PREFIX):
            if (usage := chunk.get("usage")) and usage.get("prompt_tokens"):
                details = usage.get("prompt_tokens_details") or {}
                self._usage = Usage(
                    prompt_tokens=int(usage["prompt_tokens"]),
                    completion_tokens=int(usage.get("completion_tokens") or 0),
                    cached_tokens=int(details.get("cached_tokens") or 0),
                )
            choice = (chunk.get("choices") or [{}])[0]
            self.finish_reason = string(choice.get("finish_reason")) or self.finish_reason
            delta = choice.get("delta") or {}
            for piece in delta.get("tool_calls") or ():
                self._add_call(piece)
            self._refusal.append(string(delta.get("refusal")))
            self._reasoning.append(string(delta.get("reasoning_content")))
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

    def reply(self) -> Reply:
        if refusal := joined(self._refusal):
            return Reply(Assistant(refusal), Stop.REFUSED, self._usage)
        calls = [ToolCall(c.id, c.name or "unnamed", joined(c.arguments)) for c in self._calls]
        reasoning = joined(self._reasoning)
        thoughts = (Thought(reasoning),) if reasoning and calls else ()
        message = Assistant(joined(self._text), tuple(calls), thoughts)
        return Reply(message, _STOPS.get(self.finish_reason, Stop.FINISHED), self._usage)
