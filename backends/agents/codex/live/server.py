"""Codex's app server: JSON-RPC, with many threads in one process."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from backends.agents.codex import records as wire
from backends.agents.codex import settings as codex_settings
from backends.agents.codex.errors import SESSION_LOST
from backends.agents.codex.instructions import developer_instructions
from backends.agents.codex.live.prompt import CodexPrompt
from backends.agents.codex.live.setup import SetupUpdates
from backends.agents.codex.live.subagents import threads_named
from backends.agents.codex.live.tool_calls import refuse
from backends.cli.live.call_processes import end_strays
from backends.cli.live.json_lines import JsonLines
from backends.cli.live.protocol import PromptCallbacks, StartedProcess
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import CallError, reset_time
from backends.types import Access, BackendEventResult, ErrorKind


@dataclass(frozen=True)
class Configured:
    """What Codex's own settings come to in one directory."""

    model: str | None
    effort: str | None  # None is the model's own
    servers: dict[str, Json]  # MCP servers, a trusted project's among them


async def connect(link: StartedProcess) -> AppServer:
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
    def __init__(self, link: StartedProcess) -> None:
        self.link = link
        self.threads: dict[str, Thread] = {}  # a sub-agent's thread maps to its main thread
        self.reset = ""  # when an exhausted limit resets
        self._ids = itertools.count(1)
        self._calls: dict[int, asyncio.Future[Json]] = {}
        self.channel = JsonLines(link.process, self._receive, self._ended)

    async def open(self, context: LaunchContext) -> Thread:
        configured = await self._configured(context)
        thread = await self._open_thread(context, configured)
        # Codex begins to trust a project as it opens a thread there with full access. Only then
        # do the project's settings show, and the thread has loaded its servers unguarded.
        if context.request.access is Access.FULL:
            trusted = await self._configured(context)
            if trusted != configured:
                await thread.close()
                thread = await self._open_thread(context, trusted)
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
            lost = SESSION_LOST.search(error["message"])
            raise CallError(f"Codex: {error['message']}", ErrorKind.SESSION_LOST if lost else None)
        return response.get("result") or {}

    async def end_processes(self, thread_ids: Collection[str]) -> None:
        """End what these sub-agents left running. The pool knows only of main threads."""
        if thread_ids:
            owners, process = dict.fromkeys(thread_ids, True), self.link.process
            await asyncio.to_thread(end_strays, process, None, wire.THREAD_VARIABLE, owners)

    async def _configured(self, context: LaunchContext) -> Configured:
        config = (await self.call("config/read", {"cwd": str(context.request.directory)}))["config"]
        return Configured(
            model=config.get("model") or await self._default_model(),
            effort=config.get("model_reasoning_effort"),
            servers=codex_settings.tables_in(config, "mcp_servers"),
        )

    async def _default_model(self) -> str | None:
        with suppress(CallError):
            models = (await self.call("model/list", {"includeHidden": True}))["data"]
            return next((each["model"] for each in models if each["isDefault"]), None)
        return None

    async def _open_thread(self, context: LaunchContext, configured: Configured) -> Thread:
        request = context.request
        overrides = codex_settings.overrides(context)
        is_full = request.access is Access.FULL
        asks = request.access is Access.ASK or (is_full and not context.config.permission_mode)
        if asks and is_full:
            overrides["mcp_servers"] = codex_settings.always_asking(configured.servers)
        params = {
            "cwd": str(request.directory),
            "sandbox": codex_settings.sandbox(context),
            # `untrusted` asks before every command and patch, so deny rules hold under `full` too.
            "approvalPolicy": "untrusted" if asks else "never",
            "approvalsReviewer": "user",
            "config": overrides,
            "developerInstructions": developer_instructions(context) or None,
            "model": request.model or configured.model,
        }
        if request.session_id:
            resume = {"threadId": wire.checked_id(request.session_id), "excludeTurns": True}
            opened = await self.call("thread/resume", params | resume)
        else:
            opened = await self.call("thread/start", params)
        # A thread keeps the last model that was named for it, so its own is only a last resort.
        usual = replace(configured, model=configured.model or opened.get("model"))
        thread = Thread(self, opened["thread"]["id"], context, usual)
        self.threads[thread.id] = thread
        return thread

    def _receive(self, record: Json, line: bytes) -> None:
        if "method" not in record:  # the server numbers its own requests, and those overlap ours
            if not (reply := self._calls[record["id"]]).done():
                reply.set_result(record)
            return
        params = record.get("params") or {}
        if thread := self._main_thread(params):
            for thread_id in (params["threadId"], *threads_named(params.get("item", {}))):
                self.threads.setdefault(thread_id, thread)
            thread.receive(record, line)
        elif "id" in record:
            self.channel.send(refuse(record))
        elif record["method"] == "account/rateLimits/updated":
            windows = [params["rateLimits"].get(name) or {} for name in ("primary", "secondary")]
            times = [each["resetsAt"] for each in windows if each.get("usedPercent", 0) >= 100]
            self.reset = reset_time(max(times)) if times else ""

    def _main_thread(self, params: Json) -> Thread | None:
        if thread := self.threads.get(params.get("threadId", "")):
            return thread
        # A sub-agent's turn can start before its parent announces it.
        if root := params.get("turn", {}).get("rootTurnId"):
            return next((each for each in self.threads.values() if root == each.turn_id), None)
        return None

    def _ended(self) -> None:
        for reply in self._calls.values():
            if not reply.done():
                reply.set_exception(ConnectionError("the process ended"))
        for thread in set(self.threads.values()):
            if thread.running:
                thread.running.process_ended()


class Thread:
    """A main thread, which is one of our sessions."""

    def __init__(
        self, server: AppServer, thread_id: str, context: LaunchContext, usual: Configured
    ) -> None:
        self.id = thread_id
        self.running: CodexPrompt | None = None
        self.turn_id: str | None = None  # of Codex's latest turn on it
        self._server, self._usual = server, usual
        self._setup = SetupUpdates(self.id, context)
        self._unloaded = asyncio.Event()

    def receive(self, record: Json, line: bytes) -> None:
        if record["params"]["threadId"] == self.id:
            if record["method"] == "thread/closed":
                self._unloaded.set()
            elif record["method"] == "turn/started":
                self.turn_id = record["params"]["turn"]["id"]
        if self.running:
            self.running.receive(record, line)
        elif "id" in record:
            self._server.channel.send(refuse(record))

    async def prompt(self, turn: PromptCallbacks) -> BackendEventResult:
        model = turn.request.model or self._usual.model
        running = self.running = CodexPrompt(self._server, self.id, turn, model)
        try:
            if turn.request.compact:
                await self._server.call("thread/compact/start", {"threadId": self.id})
                result = await running.follow()
            else:
                result = await self._converse(running, turn.context, model)
        finally:
            self.running = None
        if result.error_kind is ErrorKind.RATE_LIMIT and self._server.reset:
            return replace(result, response_text=f"{result.response_text}\n{self._server.reset}")
        return result

    async def cancel(self) -> None:
        """This leaves the main thread's shell commands running, for the pool to end."""
        if self.running:
            self.running.stop()

    async def close(self) -> None:
        """Until a thread is unloaded, no other process may write to it."""
        server = self._server
        family = [thread_id for thread_id, main in server.threads.items() if main is self]
        try:
            leaving = (server.call("thread/unsubscribe", {"threadId": each}) for each in family)
            subagents = [thread_id for thread_id in family if thread_id != self.id]
            await asyncio.gather(*leaving, server.end_processes(subagents))
            await self._unloaded.wait()
        finally:
            server.threads = {key: each for key, each in server.threads.items() if each is not self}

    async def _converse(
        self, running: CodexPrompt, context: LaunchContext, model: str | None
    ) -> BackendEventResult:
        request = context.request
        images = [{"type": "localImage", "path": str(path)} for path in wire.images(request)]
        # In the plain `effort` field, null keeps the last turn's. Here it is the model's default.
        settings = {"model": model, "reasoning_effort": request.effort or self._usual.effort}
        params = {
            "threadId": self.id,
            "input": [*images, running.text_input(request.prompt)],
            "cwd": str(request.directory),
            "collaborationMode": {"mode": "default", "settings": settings},
            "additionalContext": self._setup.additional_context(context),
        }
        await self._server.call("turn/start", params)
        result = await running.follow()
        if result.rejected and not running.acted:
            # Left in the thread, the same message would be refused on every later turn.
            revert = {"threadId": self.id, "beforeTurnId": running.first_turn_id}
            with suppress(CallError):  # a thread from an older Codex cannot be reverted
                await self._server.call("thread/revert", revert)
        else:
            self._setup.record(context)
        return result
