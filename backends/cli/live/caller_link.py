"""Passes a live session's events and requests to the caller, but only while the call lasts."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any

from backends.cli.live.event_queue import EventQueue
from backends.cli.live.protocol import PromptCallbacks
from backends.cli.spec import LaunchContext
from backends.cli.validation import validated
from backends.errors import BAD_JSON_ERRORS
from backends.process.capture import Capture
from backends.process.tasks import cancel_and_wait, uninterrupted
from backends.types import (
    Authorize,
    BackendEventResult,
    Decision,
    Event,
    PermissionOption,
    Question,
    SessionStarted,
    Spent,
    StreamCallback,
    ToolState,
    Usage,
)

_CALL_IS_OVER = Decision(PermissionOption.DENY, "The turn has ended.")
_UNREADABLE = Decision(PermissionOption.DENY, "The request could not be read.")


class CallerLink:
    """Stands between one call and its caller, and keeps its session id, usage and log."""

    def __init__(
        self, on_event: StreamCallback, authorize: Authorize, session_id: str | None
    ) -> None:
        self.session_id = session_id
        self.usage: Usage | None = None
        self.log = Capture()
        self.agent_has_acted = False  # once it has, the prompt is not safe to send again
        self.tools_called: set[str] = set()  # by name
        self._on_event = on_event
        self._authorize = authorize
        self._current: PromptCallbacks | None = None  # only these callbacks still reach the caller
        self._events = EventQueue()  # of the current prompt
        self._open_requests: set[asyncio.Future[Decision]] = set()

    async def announce(self, event: Event) -> None:
        """Pass on an event of the adapter's own, before or after a prompt."""
        self._remember(event)
        await self._on_event(event)

    def begin(self, context: LaunchContext, commands: set[str]) -> PromptCallbacks:
        """The callbacks for one prompt. The commands that it runs are added to `commands`."""

        def note(subject: Event | Question) -> None:
            self.agent_has_acted = True
            if isinstance(subject, ToolState):
                self.tools_called.add(subject.name)
                if subject.command:
                    commands.add(subject.command)

        async def emit(event: Event) -> None:
            try:
                event = validated(event)
            except BAD_JSON_ERRORS:
                self.agent_has_acted = True
                return
            if self._current is callbacks:
                note(event)
                self._remember(event)
                await self._events.put(event)

        async def authorize(subject: ToolState | Question) -> Decision:
            if not _can_be_shown_as_it_is(subject):
                return _UNREADABLE
            if self._current is not callbacks:
                return _CALL_IS_OVER
            note(subject)
            return await self._ask(subject)

        callbacks = PromptCallbacks(context, emit, authorize, self.log.add)
        self._current = callbacks
        self._events = EventQueue()
        return callbacks

    async def follow(self, prompt: Coroutine[Any, Any, BackendEventResult]) -> BackendEventResult:
        """Pass on all of the prompt's events, and then return its result.

        `on_event` runs in this task, so that its slowness or failure touches no other call.
        """

        def on_prompt_ended(task: asyncio.Task[BackendEventResult]) -> None:
            if not task.cancelled():  # if it was, the agent must first be told to stop
                self._withdraw()

        task = asyncio.create_task(prompt)
        task.add_done_callback(on_prompt_ended)
        try:
            await self._events.deliver(self._on_event)
            return task.result()
        finally:
            await cancel_and_wait(task)

    async def end(self) -> None:
        """Drop further events, and withdraw and deny whatever is still being asked."""
        self._withdraw()
        if self._open_requests:
            await uninterrupted(asyncio.wait(self._open_requests))

    def _withdraw(self) -> None:
        if self._current is None:
            return
        self._current = None
        self._events.close()
        for asking in self._open_requests:
            asking.cancel()

    def _remember(self, event: Event) -> None:
        if isinstance(event, SessionStarted):
            self.session_id = event.session_id
        elif isinstance(event, Spent):
            self.usage = event.usage

    async def _authorize_in_order(self, subject: ToolState | Question) -> Decision:
        await self._events.wait_until_delivered()
        return await self._authorize(subject)

    async def _ask(self, subject: ToolState | Question) -> Decision:
        """Ask in a task of its own, which `end` can cancel without cancelling the protocol's."""
        asking = asyncio.create_task(self._authorize_in_order(subject))
        self._open_requests.add(asking)
        try:
            await asyncio.wait([asking])
        finally:
            await cancel_and_wait(asking)
            self._open_requests.discard(asking)
        if asking.cancelled() or self._current is None:
            return _CALL_IS_OVER
        if error := asking.exception():
            return Decision(PermissionOption.DENY, f"The permission check failed: {error}")
        return asking.result()


def _can_be_shown_as_it_is(subject: ToolState | Question) -> bool:
    """Whether the request is valid as it stands.

    A faulty one is denied and not corrected, since what a person approves must be what will run.
    """
    try:
        return validated(subject) == subject
    except BAD_JSON_ERRORS:
        return False
