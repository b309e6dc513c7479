"""What a live protocol implements for the pool.

The pool owns the process, drains its stderr, keeps the time limit, notices its death, and ends
a cancelled turn's tool processes. A protocol only talks.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from backends.cli.spec import LaunchContext, Share
from backends.process.spawn import Process
from backends.types import Authorize, BackendEventResult, StreamCallback, TurnRequest


@dataclass
class StartedProcess:
    """A freshly started process. Read `process.stdout` and write `process.stdin`."""

    process: Process
    context: LaunchContext  # of the turn that started it
    new_session_id: str | None = None  # `Launch.session_id`
    share: Share = lambda session_id, total, turn: total  # `Totals.share`
    # A protocol may set this, to hear each line of stderr.
    on_stderr: Callable[[str], Awaitable[None]] | None = field(default=None)


@dataclass(frozen=True)
class PromptCallbacks:
    """Once the turn is over its callbacks go dead: events are dropped, and calls denied."""

    context: LaunchContext
    emit: StreamCallback
    authorize: Authorize  # may be called many times at once; never block a shared reader on it
    log: Callable[[bytes], None]  # adds to the turn's raw log

    @property
    def request(self) -> TurnRequest:
        """With the config's model and effort filled in."""
        return self.context.request


class Session(Protocol):
    @property
    def id(self) -> str: ...

    async def prompt(self, callbacks: PromptCallbacks, /) -> BackendEventResult:
        """Run one turn. May raise `TurnError`, or `ConnectionError` if the process is gone.

        The pool emits `SessionStarted`, and fills in the result's session id and raw log.
        """

    async def cancel(self) -> None:
        """Ask the agent to stop, so that `prompt` returns. If it does not, the process is ended."""

    async def close(self) -> None:
        """Let the agent forget the session, which stays resumable."""


class Connection(Protocol):
    """One process, after its handshake."""

    async def open(self, context: LaunchContext) -> Session:
        """Resume the request's `session_id`, or start a session if that is None.

        Raises `TurnError`, of kind `SESSION_LOST` when the agent does not know the id.
        """

    async def close(self) -> None:
        """Stop the protocol's own tasks. The process has been ended."""
