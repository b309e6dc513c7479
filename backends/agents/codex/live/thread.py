"""One of our sessions on Codex's app server."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from backends.agents.codex.inputs import image_paths
from backends.agents.codex.live.client import AppServerClient
from backends.agents.codex.live.commands import BackgroundCommands
from backends.agents.codex.live.prompt import CodexPrompt, text_input
from backends.agents.codex.live.setup import SetupUpdates
from backends.agents.codex.live.usage import AccountLimits, TokenTally
from backends.cli.live.protocol import PromptCallbacks
from backends.cli.live.task_list import TaskList
from backends.cli.records import Json
from backends.cli.spec import LaunchContext, Share
from backends.errors import CallError, with_reset_notice
from backends.process.tasks import run_together
from backends.types import BackendEventResult


class MainThread:
    """The thread of the main model. It also receives the messages of its sub-agents' threads."""

    def __init__(
        self,
        thread_id: str,
        context: LaunchContext,
        *,
        default_model: str | None,
        default_effort: str | None,
        client: AppServerClient,
        routes: dict[str, MainThread],
        limits: AccountLimits,
        share: Share,
        tasks: TaskList | None = None,
    ) -> None:
        """`routes` is the server's table of threads, which this one leaves as it closes."""
        self.id = thread_id
        self.latest_turn_id: str | None = None
        self._default_model = default_model
        self._default_effort = default_effort
        self._client = client
        self._routes = routes
        self._limits = limits
        self._share = share
        self._setup_updates = SetupUpdates(thread_id, context)
        self._current_prompt: CodexPrompt | None = None  # None between calls
        self._was_cancelled = False
        self._commands = BackgroundCommands(thread_id, tasks, client) if tasks else None
        self._unloaded = asyncio.Event()

    async def prompt(self, callbacks: PromptCallbacks) -> BackendEventResult:
        model = callbacks.request.model or self._default_model
        prompt = CodexPrompt(self._client, self.id, callbacks, TokenTally(model, self._share))
        self._current_prompt = prompt
        self._was_cancelled = False
        if self._commands:
            self._commands.begin_call()
        try:
            if callbacks.request.compact:
                await self._client.request("thread/compact/start", {"threadId": self.id})
                result = await prompt.follow()
            else:
                result = await self._converse(prompt, callbacks.context, model)
        finally:
            self._current_prompt = None
        if self._commands and not self._was_cancelled:
            self._commands.keep_unfinished()
        return with_reset_notice(result, self._limits.reset_notice)

    async def cancel(self) -> None:
        """Stops the call. The main thread's shell commands are left for the adapter to end."""
        self._was_cancelled = True
        if self._current_prompt:
            self._current_prompt.stop()

    async def close(self) -> None:
        """Has Codex unload the thread, and waits: until then no other process may write to it."""
        family = self._family()
        subagent_thread_ids = [thread_id for thread_id in family if thread_id != self.id]
        try:
            unsubscribing = [
                self._client.request("thread/unsubscribe", {"threadId": thread_id})
                for thread_id in family
            ]
            await run_together(*unsubscribing, self._client.end_commands_of(subagent_thread_ids))
            await self._unloaded.wait()
        finally:
            for thread_id in self._family():  # it may have grown meanwhile
                del self._routes[thread_id]

    def receive(self, message: Json, line: bytes) -> None:
        """Takes a request or a notification that is about this thread or one of its sub-agents."""
        if message["params"]["threadId"] == self.id:
            if message["method"] == "thread/closed":
                self._unloaded.set()
            elif message["method"] == "turn/started":
                self.latest_turn_id = message["params"]["turn"]["id"]
        if self._commands:
            self._commands.read(message)
        if self._current_prompt:
            self._current_prompt.receive(message, line)
        elif "id" in message:
            self._client.refuse(message)

    def process_ended(self) -> None:
        if self._current_prompt:
            self._current_prompt.process_ended()

    def _family(self) -> list[str]:
        """The ids of this thread and of its sub-agents' threads."""
        return [thread_id for thread_id, main in self._routes.items() if main is self]

    async def _converse(
        self, prompt: CodexPrompt, context: LaunchContext, model: str | None
    ) -> BackendEventResult:
        await self._client.request("turn/start", await self._turn_params(context, model))
        result = await prompt.follow()
        if result.rejected and not prompt.model_has_acted:
            # Left in the thread, the same message would be refused on every later call.
            params = {"threadId": self.id, "beforeTurnId": prompt.first_turn_id}
            with suppress(CallError):  # a thread from an older Codex cannot be reverted
                await self._client.request("thread/revert", params)
        else:
            self._setup_updates.mark_told(context)
        return result

    async def _turn_params(self, context: LaunchContext, model: str | None) -> Json:
        request = context.request
        images = [{"type": "localImage", "path": str(path)} for path in image_paths(request)]
        # In a collaboration mode, a null effort is the model's default. In the plain `effort`
        # field, it would keep the effort of the last turn.
        settings = {"model": model, "reasoning_effort": request.effort or self._default_effort}
        return {
            "threadId": self.id,
            "input": [*images, await text_input(request.prompt, context)],
            "cwd": str(request.directory),
            "collaborationMode": {"mode": "default", "settings": settings},
            "additionalContext": self._setup_updates.additional_context(context),
        }
