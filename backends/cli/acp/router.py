"""Takes each message from an agent to the session that it is about."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from backends.cli.acp.permissions import CANCELLED, REQUEST_PERMISSION
from backends.cli.acp.prompt import AcpPrompt
from backends.cli.records import Json
from backends.errors import BAD_JSON_ERRORS

COMMANDS_SECONDS = 3  # they are advertised just after a session opens, if at all


class MessageRouter:
    """Gives messages to the prompts that are running, and keeps what a later prompt will need."""

    def __init__(self) -> None:
        # All three are by session id.
        self._prompts: dict[str, AcpPrompt] = {}
        self._replays: dict[str, list[str]] = {}
        self._commands: dict[str, asyncio.Future[list[Json]]] = {}

    @contextmanager
    def routing_to(self, session_id: str, prompt: AcpPrompt) -> Iterator[None]:
        self._prompts[session_id] = prompt
        try:
            yield
        finally:
            del self._prompts[session_id]

    @contextmanager
    def collecting_replay(self, session_id: str) -> Iterator[list[str]]:
        """Collects our own messages from the history that the agent replays as it loads."""
        messages: list[str] = []
        self._replays[session_id] = messages
        try:
            yield messages
        finally:
            del self._replays[session_id]

    async def advertised_commands(self, session_id: str) -> list[str]:
        """The names of the session's slash commands. Waits a little, if none have come yet."""
        advertised = self._commands.setdefault(session_id, asyncio.Future())
        await asyncio.wait([advertised], timeout=COMMANDS_SECONDS)
        if not advertised.done():
            return []
        return [command["name"] for command in advertised.result()]

    def forget_commands(self, session_id: str) -> None:
        self._commands.pop(session_id, None)

    async def on_line(self, line: bytes, message: Json) -> None:
        """Logs a line of the agent's output, and handles it if it is a notification."""
        params = message.get("params")
        if not isinstance(params, dict):
            params = {}
        if prompt := self._prompt_for(params):
            prompt.log(line)
            is_notification = "method" in message and "id" not in message
            if is_notification:
                with suppress(*BAD_JSON_ERRORS):
                    await prompt.on_notification(message["method"], params)
        self._remember(str(params.get("sessionId")), params.get("update"))

    async def serve(self, method: str, params: Json) -> Json | None:
        """The reply to the agent's request, or None for a method that we do not serve."""
        if prompt := self._prompt_for(params):
            return await prompt.on_request(method, params)
        if method == REQUEST_PERMISSION:
            return CANCELLED  # between prompts there is nobody to ask
        return None

    def _prompt_for(self, params: Json) -> AcpPrompt | None:
        # Some vendors' extensions name no session. That is clear enough while one prompt runs.
        if "sessionId" not in params and len(self._prompts) == 1:
            [only_prompt] = self._prompts.values()
            return only_prompt
        return self._prompts.get(str(params.get("sessionId")))

    def _remember(self, session_id: str, update: object) -> None:
        match update:
            case {"sessionUpdate": "user_message_chunk", "content": {"text": str(text)}}:
                if session_id in self._replays:
                    self._replays[session_id].append(text)
            case {"availableCommands": list(commands)}:
                advertised = self._commands.get(session_id)
                if advertised is None or advertised.done():
                    advertised = asyncio.Future()
                    self._commands[session_id] = advertised
                advertised.set_result(commands)
