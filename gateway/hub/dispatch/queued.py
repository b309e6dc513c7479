"""Runs each conversation's prompts and jobs in order, and conversations side by side."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from gateway.hub.commands.table import COMMANDS, QueuedCommand
from gateway.hub.context import HubContext
from gateway.hub.intake.catchup import CatchUp
from gateway.hub.keyed_tasks import KeyedTasks
from gateway.hub.output import buttons
from gateway.hub.output.status_messages import HANDED_OFF, StatusMessages
from gateway.hub.policy import budgets
from gateway.hub.policy.budgets import DailyBudget
from gateway.hub.policy.rights import Rights
from gateway.hub.policy.slots import Slots
from gateway.hub.runs.active import ActiveRuns
from gateway.hub.runs.chat_context import ChatContext
from gateway.hub.runs.spec import stored_spec
from gateway.hub.turns.admission import Admission
from gateway.hub.turns.closing import TurnCloser
from gateway.model.chat import Reply
from gateway.model.runner import NEED_AGENT, Job
from gateway.model.turn import Turn, TurnResult, TurnState
from gateway.store import queue
from gateway.store.queue import NotClaimed

_BUSY_POLL_SECONDS = 0.2  # no event tells us when another process ends its turn


class QueuedDispatcher:
    def __init__(
        self,
        *,
        context: HubContext,
        wake_ups: asyncio.Queue[str],
        admission: Admission,
        closer: TurnCloser,
        rights: Rights,
        slots: Slots,
        status: StatusMessages,
        catch_ups: Mapping[str, CatchUp],
        active_runs: ActiveRuns,
    ) -> None:
        self._context = context
        self._db = context.db
        self._wake_ups = wake_ups
        self._admission = admission
        self._closer = closer
        self._rights = rights
        self._slots = slots
        self._status = status
        self._catch_ups = catch_ups
        self._active_runs = active_runs

    async def serve(self) -> None:
        await KeyedTasks(self._wake_ups, self._take_next).serve(self._context.tasks)

    async def _take_next(self, conversation: str) -> bool:
        turn = await self._db.read(queue.next_to_run, self._context.owner, conversation)
        is_handed_off = turn is not None and await self._db.read(queue.is_handed_off, turn)
        self._status.set_handed_off(conversation, is_handed_off)
        if turn is None:
            return False
        if is_handed_off:
            await self._refuse_if_it_would_wait_unseen(turn)
            return False

        if turn.state is TurnState.RUNNING:
            await self._reattach(turn)
        else:
            await self._wait_for_catch_up(turn)
            async with self._slots.hold(turn) as slot:
                await self._start(turn, set_idle=partial(self._slots.set_idle, slot))
        return True

    async def _wait_for_catch_up(self, turn: Turn) -> None:
        """An older message may have been missed, and would have to run first."""
        if turn.resumed or turn.starts_thread:  # nothing can come before these
            return
        catch_up = self._catch_ups[turn.place.platform]
        await catch_up.wait_until_read(turn.place, whole_channel=turn.shares_channel)

    async def _start(self, turn: Turn, set_idle: Callable[[bool], None]) -> None:
        """Check the turn's rights and budgets, claim it, and see its run through."""
        requester = await self._admission.admit(turn)
        if not requester:
            return
        turn = replace(turn, requester_name=requester.name)
        async with self._closer.answering_errors(turn):
            budget = await self._db.read(budgets.tightest, self._context.settings, turn)
            if budget and budget.left <= 0 and _job_of(turn) in NEED_AGENT:
                await self._pause_over_budget(turn, budget)
                return
            claimed = await self._db.write(queue.claim, turn)
            if isinstance(claimed, Turn):
                await self._run(claimed, budget, set_idle)
            elif claimed is NotClaimed.BUSY:
                await self._context.clock.sleep(_BUSY_POLL_SECONDS)

    async def _run(
        self, turn: Turn, budget: DailyBudget | None, set_idle: Callable[[bool], None]
    ) -> None:
        job = _job_of(turn)
        async with self._active_runs.following(turn, job, set_idle) as follower:
            spec = await self._db.read(stored_spec, self._context.settings, turn, job)
            spec = replace(
                spec, needs_skill=_names_skill(turn), budget_usd=budget.left if budget else None
            )
            await follower.start_and_follow(spec, ChatContext(self._context, self._rights, turn))

    async def _reattach(self, turn: Turn) -> None:
        """The last process left this turn running. It may still be at work, so it cannot queue."""
        async with self._slots.hold(turn, at_once=True) as slot:
            set_idle = partial(self._slots.set_idle, slot)
            async with self._active_runs.following(turn, _job_of(turn), set_idle) as follower:
                await follower.reattach()

    async def _pause_over_budget(self, turn: Turn, spent: DailyBudget) -> None:
        reply = Reply(
            f"**Not started.** {spent} An admin can lift it for today.",
            buttons=(buttons.lift_budget(turn, spent.key), buttons.continue_turn(turn)),
        )
        await self._closer.close(turn, TurnResult.OVER_BUDGET, reply, can_continue=True)

    async def _refuse_if_it_would_wait_unseen(self, first: Turn) -> None:
        """After `!handoff` a turn waits, and only a status message would say why."""
        if self._context.platform_of(first.place).shows_status:
            return
        for turn in await self._db.read(queue.open_turns, first.owner, first.conversation):
            await self._closer.close(turn, TurnResult.ERROR, Reply(HANDED_OFF))


def _job_of(turn: Turn) -> Job:
    command = COMMANDS.get(turn.command)
    return command.job if isinstance(command, QueuedCommand) else Job.PROMPT


def _names_skill(turn: Turn) -> bool:
    command = COMMANDS.get(turn.command)
    return isinstance(command, QueuedCommand) and command.names_skill
