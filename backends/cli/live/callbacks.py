"""Stands between a live session and the caller, so that a turn that is over reaches nobody."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from backends.cli.live.protocol import PromptCallbacks
from backends.cli.spec import LaunchContext
from backends.cli.validation import validated
from backends.errors import BAD_JSON_ERRORS
from backends.process.spawn import Capture
from backends.process.tasks import cancel_and_wait
from backends.types import (
    Authorize,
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

_OVER = Decision(PermissionOption.DENY, "The turn has ended.")
_UNREADABLE = Decision(PermissionOption.DENY, "The request could not be read.")


class Relay:
    def __init__(
        self, on_event: StreamCallback, authorize: Authorize, session_id: str | None
    ) -> None:
        self._on_event, self._authorize = on_event, authorize
        self.session_id = session_id
        self.usage: Usage | None = None
        self.log = Capture()
        self.heard = False  # the agent has done something, so the prompt is not safe to repeat
        self._turn: PromptCallbacks | None = None
        self._open: set[asyncio.Future[Decision]] = set()

    async def announce(self, event: Event) -> None:
        if isinstance(event, SessionStarted):
            self.session_id = event.session_id
        elif isinstance(event, Spent):
            self.usage = event.usage
        await self._on_event(event)

    def begin(self, context: LaunchContext, commands: set[str]) -> PromptCallbacks:
        """The callbacks for one prompt. The commands that it runs are added to `commands`."""

        def admit(subject: Event | Question) -> bool:
            if self._turn is not turn:
                return False
            self.heard = True
            if isinstance(subject, ToolState) and subject.command:
                commands.add(subject.command)
            return True

        async def emit(event: Event) -> None:
            try:
                event = validated(event)
            except BAD_JSON_ERRORS:
                self.heard = True
                return
            if admit(event):
                await self.announce(event)

        async def authorize(subject: ToolState | Question) -> Decision:
            with suppress(*BAD_JSON_ERRORS):
                if validated(subject) == subject:  # what is shown must be what will run
                    return await self._ask(subject) if admit(subject) else _OVER
            return _UNREADABLE

        turn = self._turn = PromptCallbacks(context, emit, authorize, self.log.add)
        return turn

    async def end(self) -> None:
        """Drop further events, and withdraw and deny whatever is still being asked."""
        self._turn = None
        await cancel_and_wait(*self._open)

    async def _ask(self, subject: ToolState | Question) -> Decision:
        asking = asyncio.ensure_future(self._authorize(subject))
        self._open.add(asking)
        try:
            await asyncio.wait([asking])
        finally:
            await cancel_and_wait(asking)
            self._open.discard(asking)
        if asking.cancelled() or self._turn is None:
            return _OVER
        if error := asking.exception():
            return Decision(PermissionOption.DENY, f"The permission check failed: {error}")
        return asking.result()
