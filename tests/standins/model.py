"""A scripted model on loopback that speaks four APIs. `script.py` lists its directives.

As a process: `python -m tests.standins.model [--port N] [--log FILE]` prints its URL.
"""

import argparse
import asyncio
import inspect
import json
from collections import defaultdict
from contextlib import suppress

from aiohttp import web

from tests.standins.dialects import anthropic, chat, gemini, responses
from tests.standins.script import INPUT_TOKENS, Call, Reply, Request, follow

__all__ = ["Call", "FakeModel", "Reply", "Request", "follow"]

DIALECTS = {"anthropic": anthropic, "responses": responses, "chat": chat, "gemini": gemini}


class FakeModel:
    """`reply`, plain or async, maps a `Request` to a `Reply`, a directive, or None."""

    def __init__(self, reply=None, port=0):
        self.reply = reply
        self.requests = []
        self.url = ""
        self._port = port
        self._outages = {}
        self._held = defaultdict(asyncio.Event)
        self._released = defaultdict(asyncio.Event)

    async def __aenter__(self):
        app = web.Application(client_max_size=256 * 2**20)
        app.router.add_post("/v1/messages", self._handler("anthropic"))
        app.router.add_post("/v1/responses", self._handler("responses"))
        app.router.add_post("/v1/chat/completions", self._handler("chat"))
        app.router.add_post("/{version}/models/{model}:{method}", self._handler("gemini"))
        self._runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def held(self, name):
        """Wait until a reply to `HOLD: name` has begun."""
        await self._held[name].wait()

    def release(self, name):
        """Let replies to `HOLD: name` finish, now and from now on."""
        self._released[name].set()

    def fail(self, dialect, status, retry_after=None, **error):
        """Fail every request in the dialect, until `recover`."""
        assert dialect in DIALECTS
        self._outages[dialect] = Reply(status=status, retry_after=retry_after, error=error)

    def recover(self, dialect):
        del self._outages[dialect]

    def _handler(self, name):
        dialect = DIALECTS[name]

        async def handle(http):
            body, method = await http.json(), http.match_info.get("method")
            if method == "countTokens":
                return web.json_response({"totalTokens": INPUT_TOKENS})
            model = body.get("model") or http.match_info.get("model", "")
            request = Request(name, body, dict(http.headers), model)
            dialect.read(request)
            reply = _housekeeping(request) or await self._decide(request)
            if reply.status != 200:
                wait = (
                    {} if reply.retry_after is None else {"Retry-After": f"{reply.retry_after:g}"}
                )
                return web.json_response(dialect.error(reply), status=reply.status, headers=wait)
            if not (body.get("stream") or method == "streamGenerateContent"):
                async for _ in self._chunks(reply):
                    pass
                return web.json_response(dialect.whole(request, reply))
            return await _stream(http, dialect.events(request, reply, self._chunks(reply)))

        return handle

    async def _decide(self, request):
        self.requests.append(request)
        reply = self._outages.get(request.dialect) or (self.reply and self.reply(request))
        if inspect.isawaitable(reply):
            reply = await reply
        return reply if isinstance(reply, Reply) else follow(request, reply)

    async def _chunks(self, reply):
        for chunk in reply.chunks:
            yield chunk
            if reply.hold:
                self._held[reply.hold].set()
                await self._released[reply.hold].wait()
            if reply.delay:
                await asyncio.sleep(reply.delay)


def _housekeeping(request):
    """The CLIs' side requests, which are neither scripted nor recorded."""
    if any(role in request.system[:300] for role in ("title generator", "naming a coding session")):
        return Reply("A title")
    if request.body.get("generationConfig", {}).get("responseMimeType") == "application/json":
        routing = {"complexity_reasoning": "simple", "complexity_score": 1}
        return Reply(json.dumps(routing), usage=False)
    return None


async def _stream(http, events):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    with suppress(ConnectionError):  # the agent was interrupted
        await response.prepare(http)
        async for event in events:
            data = event if isinstance(event, str) else json.dumps(event)
            name = (
                f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            )
            await response.write(f"{name}data: {data}\n\n".encode())
    return response


async def _serve(port, log):
    def note(request):
        model.requests.clear()  # a long run must not grow
        if log:
            print(json.dumps(vars(request)), file=log, flush=True)

    async with FakeModel(note, port) as model:
        print(model.url, flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--log", type=argparse.FileType("a"), help="a JSON line per request")
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(**vars(parser.parse_args())))
