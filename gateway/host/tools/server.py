"""One of the team's servers: keeps it connected, knows its tools, and passes calls to it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import structlog

from backends.process.tasks import cancel_and_wait
from backends.toolbox import SuppliedTool, ToolOutput
from backends.tools.calls import ToolError
from gateway.host.tools.errors import CallFailed, CallUnanswered, ServerDown, ServerUnavailable
from gateway.masking import Masker
from gateway.settings.servers.definitions import ServerDefinition, StdioServer

if TYPE_CHECKING:
    from gateway.host.tools.connection import Connection

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class TimeLimits:
    """In seconds."""

    # How long turns and calls wait to learn whether a server works, before it counts as down.
    patience: float = 10
    # Until a program has answered the handshake. `npx` and `uvx` may have to download it first.
    program_start: float = 300
    answer: float = 30  # for the list of tools, and for the handshake at a URL
    between_checks: float = 60
    first_pause: float = 1  # after a failure. It doubles with each that follows.
    longest_pause: float = 30


class TeamServer:
    """Is connected, or has a `problem`, or is in doubt.

    It is in doubt while it starts, and after a failure until the next check. Calls then wait for
    its state to be known.
    """

    def __init__(
        self,
        name: str,
        definition: ServerDefinition,
        *,
        base_env: Mapping[str, str],
        state_dir: Path | None,
        masker: Masker,
        time_limits: TimeLimits,
    ) -> None:
        self.name = name
        # They stay while it is down, since an agent's process restarts when its tools change.
        self.tools: tuple[SuppliedTool, ...] = ()
        self.problem = ""  # why it cannot be used just now; masked
        self.outages = 0  # counts them, so that each outage is reported once
        self._definition = definition
        self._base_env = base_env
        self._state_dir = state_dir
        self._masker = masker
        self._time_limits = time_limits
        self._connection: Connection | None = None
        self._listed: list[dict[str, Any]] = []
        self._open_calls = 0
        self._is_closed = False
        self._state_is_known = asyncio.Event()  # it is connected, or has a problem
        self._state_was_ever_known = asyncio.Event()
        self._needs_check = asyncio.Event()
        self._doubt_timer: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = self._task or asyncio.create_task(self._keep_connected())

    async def wait_for_start(self) -> None:
        """Start it, and wait until it has connected or had a problem for the first time."""
        self.start()
        await self._state_was_ever_known.wait()

    async def close(self) -> None:
        self._is_closed = True
        if self._task:
            await cancel_and_wait(self._task)
        self._set_state("The daemon is stopping.")

    async def _keep_connected(self) -> None:
        structlog.contextvars.clear_contextvars()  # of the turn that happened to start it
        try:
            await asyncio.to_thread(_import_libraries)
        except ImportError as error:
            self._report_outage(f"A library is missing: {error}. Install threadhand again.")
            return
        self._doubt_state("It is still starting, and joins as soon as it answers.")
        pause = 0.0
        while True:
            started = time.monotonic()
            had_worked, cause = await self._serve_until_failure()
            if self._is_closed:  # an error in closing the connection took the cancellation's place
                return
            if had_worked and time.monotonic() - started > self._time_limits.longest_pause:
                pause = 0
            if had_worked and not pause:  # a single loss is retried at once, and is no outage
                log.info("reconnecting to a tool server", server=self.name, cause=cause)
            else:
                self._report_outage(cause)
                await asyncio.sleep(pause)
            pause = min(2 * pause or self._time_limits.first_pause, self._time_limits.longest_pause)

    async def _serve_until_failure(self) -> tuple[bool, str]:
        """Connect and serve. Return whether it worked until it failed, and the failure's cause."""
        from gateway.host.tools.connection import connect

        is_program = isinstance(self._definition, StdioServer)
        try:
            async with connect(
                self._definition,
                base_env=self._base_env,
                state_dir=self._state_dir,
                seconds=self._time_limits.program_start if is_program else self._time_limits.answer,
                on_change=self._needs_check.set,
            ) as connection:
                await self._serve(connection)
        except ServerDown as error:
            self._doubt_state()
            return self._connection is not None and not self.problem, self._masked(error)
        finally:
            self._connection = None
        raise AssertionError("serving ends only with a failure")

    async def _serve(self, connection: Connection) -> None:
        """List its tools again and again, which also checks that it still answers."""
        while True:
            self._needs_check.clear()
            try:
                await self._take_tools(await connection.list_tools(self._time_limits.answer))
            except ServerDown as error:
                if not await self._calls_are_still_open():
                    raise
                # To close the connection would cut them short, and they may yet be answered.
                self._report_outage(self._masked(error))
                continue
            if self.problem:
                log.info("a tool server answers again", server=self.name)
            self._connection = connection
            self._set_state(problem="")
            if self._needs_check.is_set():  # a server may say "changed" each time that it is asked
                await asyncio.sleep(self._time_limits.first_pause)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._time_limits.between_checks):
                    await self._needs_check.wait()

    async def _calls_are_still_open(self) -> bool:
        """Whether any call is open after a short wait, in which those on a dead connection fail."""
        if self._open_calls:
            self._doubt_state()
            await asyncio.sleep(self._time_limits.first_pause)
        return self._open_calls > 0

    async def _take_tools(self, listed: list[dict[str, Any]]) -> None:
        from gateway.host.tools.listings import offered_tools

        if listed == self._listed:
            return
        offered = await asyncio.to_thread(offered_tools, self.name, listed, self._masker)
        self._listed = listed
        self.tools = tuple(
            SuppliedTool(
                listing=tool.listing, full_name=tool.full_name, run=partial(self._call, tool.name)
            )
            for tool in offered
        )

    async def _call(self, tool: str, arguments: dict[str, Any]) -> ToolOutput:
        from gateway.host.tools.results import output_of

        await self._state_is_known.wait()
        connection = self._connection
        if self.problem or not connection:
            raise ToolError(f"The server {self.name} is down, and was not called. {self.problem}")
        self._open_calls += 1
        try:
            result = await connection.call(tool, arguments, self._definition.call_seconds)
        except CallFailed as error:
            cause = self._masked(error)
            if not isinstance(error, CallUnanswered):
                raise ToolError(f"The server {self.name} gave no result. {cause}") from None
            if connection is self._connection:
                self._doubt_state()
                self._needs_check.set()
            raise ServerUnavailable(self.name, cause) from None
        finally:
            self._open_calls -= 1
        return await asyncio.to_thread(output_of, result, self._masker)

    def _masked(self, error: Exception) -> str:
        return self._masker.mask(str(error))

    def _doubt_state(self, cause: str = "It has stopped answering.") -> None:
        """Make calls wait for the next check. If that takes too long, `cause` becomes an outage."""
        if self.problem or self._doubt_timer:
            return
        self._state_is_known.clear()
        loop = asyncio.get_running_loop()
        self._doubt_timer = loop.call_later(self._time_limits.patience, self._report_outage, cause)

    def _report_outage(self, cause: str) -> None:
        if not self.problem:
            self.outages += 1
            log.warning("a tool server is down", server=self.name, cause=cause)
        self._set_state(cause)

    def _set_state(self, problem: str) -> None:
        """End any doubt. An empty `problem` means that it works."""
        if self._doubt_timer:
            self._doubt_timer.cancel()
            self._doubt_timer = None
        self.problem = problem
        self._state_is_known.set()
        self._state_was_ever_known.set()


def _import_libraries() -> None:
    for module in ("connection", "listings", "results"):
        import_module(f"gateway.host.tools.{module}")
