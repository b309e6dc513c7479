"""Codex's app server: JSON-RPC, with many threads in one process."""

from __future__ import annotations

import asyncio
import itertools
from contextlib import suppress
from dataclasses import replace

from backends.agents import codex_wire as wire
from backends.agents.spec import Context, Json
from backends.failures import TurnError, reset_time
from backends.live.channel import Channel
from backends.live.codex_turn import CodexTurn, refuse
from backends.live.session import Link, Turn
from backends.types import Access, BackendEventResult, ErrorKind


async def connect(link: Link) -> AppServer:
    server = AppServer(link)
    hello = {"clientInfo": {"name": "threadhand", "version": "1"}}
    try:
        await server.call("initialize", {**hello, "capabilities": {"experimentalApi": True}})
        server.channel.send({"method": "initialized"})
    except BaseException:
        await server.close()
        raise
    return server


class AppServer:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.threads: dict[str, Thread] = {}  # a sub-agent's thread maps to its parent
        self.reset = ""  # when an exhausted limit resets
        self._ids = itertools.count(1)
        self._calls: dict[int, asyncio.Future[Json]] = {}
        self.channel = Channel(link.process, self._receive, self._ended)

    async def open(self, context: Context) -> Thread:
        request = context.request
        # `untrusted` asks before every command and patch, so deny rules hold under `full` too.
        unasked = request.access is Access.FULL and context.config.permission_mode
        params = {
            "cwd": str(request.directory),
            "sandbox": wire.sandbox(context),
            "approvalPolicy": "never" if unasked or context.grant is not None else "untrusted",
            "approvalsReviewer": "user",
            "config": wire.settings(context),
            "developerInstructions": wire.instructions(context) or None,
            "model": request.model,
        }
        if request.session_id:
            resume = {"threadId": wire.checked_id(request.session_id), "excludeTurns": True}
            opened = await self.call("thread/resume", params | resume)
        else:
            opened = await self.call("thread/start", params)
        thread = Thread(self, opened["thread"]["id"], opened.get("model"))
        self.threads[thread.id] = thread
        return thread

    async def close(self) -> None:
        await self.channel.close()

    async def call(self, method: str, params: Json) -> Json:
        number = next(self._ids)
        reply = self._calls[number] = asyncio.get_running_loop().create_future()
        try:
            self.channel.send({"id": number, "method": method, "params": params})
            response = await reply
        finally:
            del self._calls[number]
        if error := response.get("error"):
            lost = wire.SESSION_LOST.search(error["message"])
            raise TurnError(f"Codex: {error['message']}", ErrorKind.SESSION_LOST if lost else None)
        return response.get("result") or {}

    def _receive(self, record: Json, line: bytes) -> None:
        if "method" not in record:  # the server numbers its own requests, and those overlap ours
            if not (reply := self._calls[record["id"]]).done():
                reply.set_result(record)
            return
        params = record.get("params") or {}
        if thread := self.threads.get(params.get("threadId", "")):
            for child in params.get("item", {}).get("receiverThreadIds") or ():
                self.threads.setdefault(child, thread)
            thread.receive(record, line)
        elif "id" in record:
            self.channel.send(refuse(record))
        elif record["method"] == "thread/started":
            self.threads[params["thread"]["id"]] = self.threads[params["thread"]["parentThreadId"]]
        elif record["method"] == "account/rateLimits/updated":
            windows = [params["rateLimits"].get(name) or {} for name in ("primary", "secondary")]
            times = [each["resetsAt"] for each in windows if each.get("usedPercent", 0) >= 100]
            self.reset = reset_time(max(times)) if times else ""

    def _ended(self) -> None:
        for reply in self._calls.values():
            if not reply.done():
                reply.set_exception(ConnectionError("the process ended"))
        for thread in self.threads.values():
            thread.inbox.put_nowait(None)


class Thread:
    def __init__(self, server: AppServer, thread_id: str, model: str | None) -> None:
        self.id = thread_id
        self.inbox: asyncio.Queue[Json | None] = asyncio.Queue()
        self._server, self._usual_model = server, model
        self._turn: Turn | None = None
        self._turn_id: str | None = None
        self._started, self._unloaded = asyncio.Event(), asyncio.Event()

    def receive(self, record: Json, line: bytes) -> None:
        if record["params"]["threadId"] == self.id:
            if record["method"] == "thread/closed":
                self._unloaded.set()
            elif record["method"] == "turn/started":
                self._turn_id = record["params"]["turn"]["id"]
                self._started.set()
        if self._turn:
            if not record["method"].lower().endswith("delta"):
                self._turn.log(line)
            self.inbox.put_nowait(record)
        elif "id" in record:
            self._server.channel.send(refuse(record))

    async def prompt(self, turn: Turn) -> BackendEventResult:
        request, server = turn.request, self._server
        model = request.model or self._usual_model
        images = [{"type": "localImage", "path": str(path)} for path in wire.images(request)]
        params = {
            "threadId": self.id,
            "input": [*images, {"type": "text", "text": request.prompt}],
            "cwd": str(request.directory),
            "model": model,
            "effort": request.effort,
        }
        self._turn = turn
        self._started.clear()
        try:
            started = await server.call("turn/start", params)
            running = CodexTurn(turn, self.id, started["turn"]["id"], model, server.link.share)
            while (record := await self.inbox.get()) is not None:
                if "id" in record:
                    server.channel.answer(running.respond(record))
                elif result := await running.notice(record):
                    if result.error_kind is ErrorKind.RATE_LIMIT and server.reset:
                        text = f"{result.response_text}\n{server.reset}"
                        return replace(result, response_text=text)
                    return result
            raise ConnectionError("the process ended")
        finally:
            self._turn = None

    async def cancel(self) -> None:
        """This leaves the turn's shell commands running, for the pool to end."""
        await self._started.wait()
        with suppress(TurnError):  # it has just finished
            params = {"threadId": self.id, "turnId": self._turn_id}
            await self._server.call("turn/interrupt", params)

    async def close(self) -> None:
        """Until it is unloaded, no other process may write to the thread."""
        server = self._server
        try:
            await server.call("thread/unsubscribe", {"threadId": self.id})
            await self._unloaded.wait()
        finally:
            server.threads = {key: each for key, each in server.threads.items() if each is not self}
