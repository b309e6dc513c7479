"""The connection to Codex's app server, which holds many threads in one process.

Each of our sessions is a main thread. Each sub-agent has a thread of its own, whose messages go to
the main thread that it works for.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from backends.agents.codex.door import with_our_server
from backends.agents.codex.inputs import checked_thread_id
from backends.agents.codex.instructions import developer_instructions
from backends.agents.codex.live.client import AppServerClient
from backends.agents.codex.live.subagents import threads_named_in
from backends.agents.codex.live.thread import MainThread
from backends.agents.codex.live.usage import AccountLimits
from backends.agents.codex.settings import always_asking, our_settings, sandbox_mode
from backends.agents.codex.user_settings import tables_in
from backends.cli.live.protocol import StartedProcess
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import CallError
from backends.types import Access

_HANDSHAKE = {
    "clientInfo": {"name": "threadhand", "version": "1"},
    "capabilities": {"experimentalApi": True},
}


@dataclass(frozen=True)
class _EffectiveConfig:
    """What Codex's own settings come to in one directory."""

    model: str | None
    effort: str | None  # None is the model's default
    mcp_servers: dict[str, Json]  # those of a trusted project are among them


async def connect(started: StartedProcess) -> AppServer:
    server = AppServer(started)
    try:
        await server.shake_hands()
    except BaseException:
        await server.close()
        raise
    return server


class AppServer:
    """Opens threads, and routes each of the server's messages to the thread that it is for."""

    def __init__(self, started: StartedProcess) -> None:
        self._share = started.share
        self._tasks = started.tasks
        self._routes: dict[str, MainThread] = {}  # by its own id, and by those of its sub-agents
        self._limits = AccountLimits()
        self._client = AppServerClient(started.process, self._route, self._on_process_ended)

    async def shake_hands(self) -> None:
        await self._client.request("initialize", _HANDSHAKE)
        self._client.notify("initialized")

    async def open(self, context: LaunchContext) -> MainThread:
        config = await self._read_config(context)
        thread = await self._open_thread(context, config)
        # Codex begins to trust a project as it opens a thread there with full access. Only then
        # do the project's settings show. By then the thread has loaded the project's MCP servers
        # without our settings that make them ask, so it is opened again.
        if context.request.access is Access.FULL:
            config_once_trusted = await self._read_config(context)
            if config_once_trusted != config:
                await thread.close()
                thread = await self._open_thread(context, config_once_trusted)
        return thread

    async def close(self) -> None:
        await self._client.close()

    async def _read_config(self, context: LaunchContext) -> _EffectiveConfig:
        result = await self._client.request("config/read", {"cwd": str(context.request.directory)})
        config = result["config"]
        return _EffectiveConfig(
            model=config.get("model") or await self._default_model(),
            effort=config.get("model_reasoning_effort"),
            mcp_servers=tables_in(config, "mcp_servers"),
        )

    async def _default_model(self) -> str | None:
        with suppress(CallError):
            result = await self._client.request("model/list", {"includeHidden": True})
            for listed in result["data"]:
                if listed["isDefault"]:
                    model: str | None = listed["model"]
                    return model
        return None

    async def _open_thread(self, context: LaunchContext, config: _EffectiveConfig) -> MainThread:
        params = _thread_params(context, config)
        if session_id := context.request.session_id:
            params |= {"threadId": checked_thread_id(session_id), "excludeTurns": True}
            opened = await self._client.request("thread/resume", params)
        else:
            opened = await self._client.request("thread/start", params)
        thread = MainThread(
            opened["thread"]["id"],
            context,
            # A thread keeps the last model that was named for it, so its own is a last resort.
            default_model=config.model or opened.get("model"),
            default_effort=config.effort,
            client=self._client,
            routes=self._routes,
            limits=self._limits,
            share=self._share,
            tasks=self._tasks,
        )
        self._routes[thread.id] = thread
        return thread

    def _route(self, message: Json, line: bytes) -> None:
        params = message.get("params") or {}
        if thread := self._main_thread_for(params):
            for thread_id in (params["threadId"], *threads_named_in(params.get("item", {}))):
                self._routes.setdefault(thread_id, thread)
            thread.receive(message, line)
        elif "id" in message:
            self._client.refuse(message)
        elif message["method"] == "account/rateLimits/updated":
            self._limits.update(params["rateLimits"])

    def _main_thread_for(self, params: Json) -> MainThread | None:
        if thread := self._routes.get(params.get("threadId", "")):
            return thread
        # A sub-agent's turn can start before its parent announces it. The turn then names the
        # main thread's turn that it stems from.
        if root_turn_id := params.get("turn", {}).get("rootTurnId"):
            for thread in self._routes.values():
                if thread.latest_turn_id == root_turn_id:
                    return thread
        return None

    def _on_process_ended(self) -> None:
        for thread in set(self._routes.values()):
            thread.process_ended()


def _thread_params(context: LaunchContext, config: _EffectiveConfig) -> Json:
    """The parameters that `thread/start` and `thread/resume` share."""
    request = context.request
    settings = our_settings(context)
    # `untrusted` asks us before every command and patch.
    if request.access is Access.ASK:
        approval_policy = "untrusted"
    elif request.access is Access.FULL and not context.config.permission_mode:
        approval_policy = "untrusted"  # so that deny rules hold under `full` too
        settings["mcp_servers"] = always_asking(config.mcp_servers)
    else:
        approval_policy = "never"
    return {
        "cwd": str(request.directory),
        "sandbox": sandbox_mode(context),
        "approvalPolicy": approval_policy,
        "approvalsReviewer": "user",
        "config": with_our_server(settings, context, can_ask=approval_policy != "never"),
        "developerInstructions": developer_instructions(context) or None,
        "model": request.model or config.model,
    }
