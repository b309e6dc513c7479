"""The connection that both of OpenAI's APIs use."""

from __future__ import annotations

import json

import openai

from backends.direct import http_errors
from backends.direct.model import ModelReply, OnText
from backends.direct.streaming import ReplyDraft, read_reply
from backends.direct.vendor_json import Json

PREFIX = "OPENAI"
DEFAULT_URL = "https://api.openai.com/v1"
_READ_SECONDS = 600
_CONNECT_SECONDS = 10


class OpenAIServer:
    def __init__(self, key: str, base_url: str) -> None:
        # A local model can think for a very long time. The call's own time limit still holds.
        read_seconds = None if base_url else _READ_SECONDS
        self._client = openai.AsyncOpenAI(
            api_key=key or "unused",
            base_url=base_url or DEFAULT_URL,
            max_retries=0,
            http_client=openai.DefaultAioHttpClient(),  # half the CPU time of the default
            timeout=openai.Timeout(read_seconds, connect=_CONNECT_SECONDS),
        )
        self._options: openai.RequestOptions = {}
        if not key:
            self._options["headers"] = {"Authorization": openai.omit}
        # Only OpenAI itself is sent a cache key. Other servers may reject a field they do not know.
        self.takes_cache_key = (base_url or DEFAULT_URL).rstrip("/") == DEFAULT_URL

    async def stream(self, path: str, body: Json, draft: ReplyDraft, on_text: OnText) -> ModelReply:
        """Posts the request, and feeds the events that answer it to `draft`."""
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
                return await read_reply(stream, stream.response.headers, draft, on_text, PREFIX)
        except openai.APIStatusError as error:
            response = error.response
            raise http_errors.from_response(
                response.status_code, response.headers, error.body, PREFIX
            ) from error
        except openai.APIConnectionError as error:
            raise http_errors.unreachable(error, PREFIX) from error
        except openai.APIError as error:
            raise http_errors.from_stream(error.body, PREFIX) from error
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise http_errors.unreadable(str(error), PREFIX) from error

    async def close(self) -> None:
        await self._client.close()
