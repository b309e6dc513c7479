"""Begins to record what a request changes, without keeping the model waiting where that is safe."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from backends.process.tasks import cancel_and_wait
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.workspace.contracts.contract import can_write, has_contract
from gateway.host.workspace.contracts.enforcement import Enforcer
from gateway.model.runner import ToolRecord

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
        self._has_begun = False
        self._is_needed = asyncio.Event()  # from the moment at which a file could be changed

    async def begin(self) -> None:
        """Raises `HostError` if there is a contract, and it cannot be checked."""
        spec = self._context.spec
        workspace = self._context.workspace
        if not can_write(spec):
            return
        self._context.progress.on_tool_call = self._note_tool_call
        # Under a contract no agent starts without a checkpoint, and files may be reverted first.
        if has_contract(spec) or not workspace.repo:
            self._is_needed.set()
            await self._begin()
            return
        if workspace.undo_log.get(spec.turn_id):  # an earlier run of the turn may have written
            self._is_needed.set()
        self._beginning = asyncio.create_task(self._begin_or_go_without())

    async def until_checkpointed(self) -> None:
        """Await this before the agent can write."""
        self._is_needed.set()
        if self._beginning:
            await asyncio.shield(self._beginning)

    async def enforcer_after_answer(self) -> Enforcer | None:
        """None if there are no changes to look for, or no checkpoint to find them by."""
        if not self._is_needed.is_set():
            return None
        await self.until_checkpointed()
        return self._enforcer if self._has_begun else None

    async def enforcer_at_end(self) -> Enforcer | None:
        """The same without waiting, as after a stop. Without a checkpoint, nothing was written."""
        if self._beginning:
            await cancel_and_wait(self._beginning)
        if not self._is_needed.is_set():
            self._enforcer.finish_without_looking()
            return None
        return self._enforcer if self._has_begun else None

    async def aclose(self) -> None:
        if self._beginning:
            await cancel_and_wait(self._beginning)
        self._enforcer.close()

    def _note_tool_call(self, record: ToolRecord) -> None:
        self._is_needed.set()
        self._enforcer.note_tool_call(record)

    async def _begin(self) -> None:
        spec = self._context.spec
        await self._enforcer.begin(spec.turn_id, spec.author)
        self._has_begun = True

    async def _begin_or_go_without(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(PROMPT_SECONDS):
                await self._is_needed.wait()
        try:
            await self._begin()
        except HostError as error:
            self._context.progress.notice(f"I cannot list or undo what this turn changes. {error}")
