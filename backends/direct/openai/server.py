"""The connection that both of OpenAI's APIs use."""

from __future__ import annotations

import json
from typing import Any, Protocol

import openai

from backends.direct import http_errors
from backends.direct.model import Json, ModelReply, OnText

PREFIX = "OPENAI"
DEFAULT_URL = "https://api.openai.com/v1"


class Draft(Protocol):
    """A reply as its events arrive."""

    finished: bool

    def add(self, event: Any) -> str:
        """Returns the event's text."""

    def reply(self) -> ModelReply: ...


class OpenAIServer:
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
        # Other servers may reject what they do not know.
        self.takes_cache_key = (base_url or DEFAULT_URL).rstrip("/") == DEFAULT_URL

    async def stream(self, path: str, body: Json, draft: Draft, on_text: OnText) -> ModelReply:
        try:
            # Not the SDK's `create`, which walks the whole history against its types on every
            # request and builds a model for each event. A test checks the body instead.
            stream = await self._client.post(
                path,
                content=json.dumps(body).encode(),
                options=self._options,
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
            async with stream:
                async for event in stream:
                    with http_errors.reading(PREFIX):
                        text = draft.add(event)
                    if text:
                        await on_text(text)
        except openai.APIStatusError as error:
            response = error.response
            raise http_errors.from_response(
                response.status_code, response.headers, error.body, PREFIX
            ) from error
        except openai.APIConnectionError as error:
            raise http_errors.unreachable(error, PREFIX) from error
        except openai.APIError as error:
            raise http_errors.from_response(200, {}, error.body, PREFIX) from error
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise http_errors.unreadable(str(error), PREFIX) from error
        if not draft.finished:
            raise http_errors.ended_early(stream.response.headers, PREFIX)
        with http_errors.reading(PREFIX):
            return draft.reply()

    async def close(self) -> None:
        await self._client.close()
