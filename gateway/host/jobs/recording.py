"""Begins to record what a request changes, without keeping the model waiting where that is safe."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from backends.process.tasks import cancel_and_wait
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.workspace.contracts.contract import can_write, has_contract
from gateway.host.workspace.contracts.enforcement import Enforcer

# In a large repository git keeps every core busy, so the prompt gets this long to reach the model.
PROMPT_SECONDS = 0.1


class Recording:
    """The first checkpoint is taken while the model thinks. The agent's writes wait for it."""

    def __init__(self, context: JobContext) -> None:
        spec = context.spec
        self._context = context
        self._enforcer = Enforcer(
            context.workspace, spec.check_command, context.progress, for_chat=spec.shortens_paths
        )
        self._beginning: asyncio.Task[None] | None = None
        self._is_awaited = asyncio.Event()
        self._has_begun = False

    async def begin(self) -> None:
        """Raises `HostError` if there is a contract, and it cannot be checked."""
        spec = self._context.spec
        if not can_write(spec):
            return
        self._context.progress.on_tool_call = self._enforcer.note_tool_call
        # Under a contract no agent starts without a checkpoint, and files may be reverted first.
        if has_contract(spec) or not self._context.workspace.repo:
            await self._begin()
        else:
            self._beginning = asyncio.create_task(self._begin_or_go_without())

    async def until_begun(self) -> None:
        self._is_awaited.set()
        if self._beginning:
            await asyncio.shield(self._beginning)

    async def enforcer_if_begun(self) -> Enforcer | None:
        """For when the agent has ended. If there is no checkpoint yet, it has written nothing."""
        if self._beginning:
            await cancel_and_wait(self._beginning)
        return self._enforcer if self._has_begun else None

    async def aclose(self) -> None:
        if self._beginning:
            await cancel_and_wait(self._beginning)
        self._enforcer.close()

    async def _begin(self) -> None:
        spec = self._context.spec
        await self._enforcer.begin(spec.turn_id, spec.author)
        self._has_begun = True

    async def _begin_or_go_without(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(PROMPT_SECONDS):
                await self._is_awaited.wait()
        try:
            await self._begin()
        except HostError as error:
            self._context.progress.notice(f"I cannot list or undo what this turn changes. {error}")
