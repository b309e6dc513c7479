"""What a live protocol implements for `LiveAdapter`.

The adapter owns the process, drains its stderr, keeps the time limit, notices its death, and
ends a cancelled call's tool processes. A protocol only talks.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from backends.cli.live.task_list import TaskList
from backends.cli.spec import LaunchContext, Share, whole_total
from backends.process.spawn import Process
from backends.types import Authorize, BackendEventResult, StreamCallback, TurnRequest


@dataclass(frozen=True)
class StartedProcess:
    """A freshly started process. Read `process.stdout` and write `process.stdin`."""

    process: Process
    context: LaunchContext  # of the call that started it
    new_session_id: str | None = None  # `Launch.session_id`
    share: Share = whole_total
    tasks: TaskList | None = None  # for commands that outlive a call; None if nobody follows them


@dataclass(frozen=True)
class PromptCallbacks:
    """How a session reaches its caller. After the call, events are dropped and requests denied."""

    context: LaunchContext
    emit: StreamCallback  # does not wait for the caller, so a shared reader may await it
    authorize: Authorize  # may be called many times at once; never block a shared reader on it
    log: Callable[[bytes], None]  # adds to the call's raw log

    @property
    def request(self) -> TurnRequest:
        """With the config's model and effort filled in."""
        return self.context.request


class Session(Protocol):
    @property
    def id(self) -> str: ...

    async def prompt(self, callbacks: PromptCallbacks, /) -> BackendEventResult:
        """Make one call. May raise `CallError`, or `ConnectionError` if the process is gone.

        The adapter emits `SessionStarted`, and fills in the result's session id and raw log.
        """

    async def cancel(self) -> None:
        """Ask the agent to stop, so that `prompt` returns. If it does not, the process is ended."""

    async def close(self) -> None:
        """Let the agent forget the session, which stays resumable."""


class Connection(Protocol):
    """One process, after its handshake."""

    async def open(self, context: LaunchContext) -> Session:
        """Resume the request's `session_id`, or start a session if that is None.

        Raises `CallError`, of kind `SESSION_LOST` when the agent does not know the id.
        """

    async def close(self) -> None:
        """Stop the protocol's own tasks. The process has been ended."""
