"""Runs each conversation's prompts and jobs in order, and conversations side by side."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, replace

from backends.text import paragraphs
from backends.types import Access
from gateway.hub.commands.schedules.listing import NOT_IN_A_TERMINAL
from gateway.hub.commands.table import COMMANDS, QueuedCommand
from gateway.hub.commands.task_address import task_address
from gateway.hub.context import HubContext
from gateway.hub.dispatch.pull_request_task import Briefing, ForgeIsAway, PullRequestTask
from gateway.hub.dispatch.waits import Waits
from gateway.hub.errors import Rejected
from gateway.hub.keyed_tasks import KeyedTasks
from gateway.hub.output import buttons, render
from gateway.hub.output.status_messages import HANDED_OFF, StatusMessages
from gateway.hub.policy import budgets
from gateway.hub.policy.budgets import DailyBudget
from gateway.hub.policy.choices import backend_of
from gateway.hub.policy.rights import Rights
from gateway.hub.policy.slots import Activity, Slot, Slots
from gateway.hub.runs.active import ActiveRuns
from gateway.hub.runs.chat_context import ChatContext
from gateway.hub.runs.spec import stored_spec
from gateway.hub.turns.closing import TurnCloser
from gateway.model.chat import Person, Reply
from gateway.model.runner import NEED_AGENT, Job, RunSpec
from gateway.model.turn import Turn, TurnKind, TurnResult, TurnState
from gateway.settings import Settings
from gateway.store import conversations, queue
from gateway.store.queue import NotClaimed
from gateway.store.sql import Sql

_BUSY_POLL_SECONDS = 0.2  # no event tells us when another process ends its turn


@dataclass(frozen=True)
class _Next:
    turn: Turn
    backend: str
    is_handed_off: bool


@dataclass(frozen=True)
class _Admitted:
    requester: Person
    briefing: Briefing


@dataclass(frozen=True)
class _Claimed:
    turn: Turn
    budget: DailyBudget | None  # the one that has least left


class QueuedDispatcher:
    def __init__(
        self,
        *,
        context: HubContext,
        wake_ups: asyncio.Queue[str],
        waits: Waits,
        closer: TurnCloser,
        rights: Rights,
        slots: Slots,
        status: StatusMessages,
        active_runs: ActiveRuns,
    ) -> None:
        self._context = context
        self._db = context.db
        self._wake_ups = wake_ups
        self._waits = waits
        self._closer = closer
        self._rights = rights
        self._slots = slots
        self._status = status
        self._active_runs = active_runs

    async def serve(self) -> None:
        await KeyedTasks(self._wake_ups, self._take_next).serve(self._context.tasks)

    async def _take_next(self, conversation: str) -> bool:
        found = await self._db.read(_find_next, self._context, conversation)
        self._status.set_handed_off(conversation, found is not None and found.is_handed_off)
        if found is None:
            return False
        turn = found.turn
        if found.is_handed_off:
            await self._refuse_if_it_would_wait_unseen(turn)
            return False

        async with self._closer.answering_errors(turn):
            with self._slots.share(turn, found.backend) as slot:
                if turn.state is TurnState.RUNNING:
                    await self._reattach(turn, slot)
                else:
                    await self._start(turn, slot)
        return True

    async def _start(self, turn: Turn, slot: Slot) -> None:
        """Check the turn's rights and budgets, claim it, and see its run through."""
        if turn.stop_request and not turn.stop_request.to_move:  # it came as its run was ending
            await self._closer.close_stopped(turn, turn.stop_request)
            return
        admitted = None
        async with self._closer.unless_closed(turn):
            admitted = await self._admit(turn, slot)
        if not admitted:
            return
        turn = replace(turn, requester_name=admitted.requester.name)
        match await self._db.write(_claim_within_budget, self._context.settings, turn):
            case _Claimed(claimed, budget):
                await self._run(claimed, admitted, budget, slot)
            case DailyBudget() as used_up:
                await self._pause_over_budget(turn, used_up)
            case NotClaimed.BUSY:
                slot.turn_to(Activity.NO_AGENT)
                await self._context.clock.sleep(_BUSY_POLL_SECONDS)

    async def _admit(self, turn: Turn, slot: Slot) -> _Admitted | None:
        """None if the turn was turned away, or has changed and must be read again."""
        if _only_proposes(turn) and not self._context.is_daemon:
            raise Rejected(NOT_IN_A_TERMINAL)
        address = task_address(self._context.settings, turn)
        task = PullRequestTask(self._context, address) if address else None
        if task and await task.choose_repository(turn):
            return None
        requester = await self._waits.until_admitted(turn, slot)
        if not requester:
            return None
        if not task:
            return _Admitted(requester, Briefing())
        turn = replace(turn, requester_name=requester.name)
        try:
            async with slot.lent_if_slow():
                return _Admitted(requester, await task.begin(turn))
        except ForgeIsAway as error:
            await self._closer.pause(turn, str(error))
            return None

    async def _run(
        self, turn: Turn, admitted: _Admitted, budget: DailyBudget | None, slot: Slot
    ) -> None:
        job = _job_of(turn)
        settings = self._context.settings
        briefing = admitted.briefing
        is_admin = self._rights.is_admin(admitted.requester, turn.place)
        async with self._active_runs.following(turn, job, slot) as follower:
            spec = await self._db.read(stored_spec, settings, turn, job, is_admin=is_admin)
            spec = replace(
                spec,
                needs_skill=_names_skill(turn),
                starts_afresh=_starts_afresh(turn),
                budget_usd=budget.left if budget else None,
                lends_slot=True,
                context=(*briefing.quotes, *spec.context),
            )
            if _only_proposes(turn):
                spec = _for_proposing(spec)
            if briefing.request:
                turn = replace(turn, text=paragraphs(turn.text, briefing.request))
            await follower.start_and_follow(spec, ChatContext(self._context, self._rights, turn))

    async def _reattach(self, turn: Turn, slot: Slot) -> None:
        """Follow a turn that the last process left running. It takes a slot without waiting."""
        slot.turn_to(Activity.WORKS)
        async with self._active_runs.following(turn, _job_of(turn), slot) as follower:
            await follower.reattach()

    async def _pause_over_budget(self, turn: Turn, spent: DailyBudget) -> None:
        reply = Reply(
            paragraphs(
                render.cause(turn), f"**Not started.** {spent} An admin can lift it for today."
            ),
            buttons=(buttons.lift_budget(turn, spent.key), buttons.continue_turn(turn)),
        )
        await self._closer.close(turn, TurnResult.OVER_BUDGET, reply, can_continue=True)

    async def _refuse_if_it_would_wait_unseen(self, first: Turn) -> None:
        """After `!handoff`, refuse turns where no status message could say why they wait."""
        if self._context.platform_of(first.place).shows_status:
            return
        for turn in await self._db.read(queue.open_turns, first.owner, first.conversation):
            await self._closer.close(turn, TurnResult.ERROR, Reply(HANDED_OFF))


def _find_next(db: Sql, context: HubContext, conversation: str) -> _Next | None:
    turn = queue.next_to_run(db, context.owner, conversation)
    if not turn:
        return None
    policy = context.settings.policy_of(turn)
    backend = backend_of(conversations.get(db, conversation), policy)
    return _Next(turn, backend, queue.is_handed_off(db, turn))


def _claim_within_budget(
    db: Sql, settings: Settings, turn: Turn
) -> _Claimed | DailyBudget | NotClaimed:
    """If a budget that the turn needs is used up, return that and claim nothing."""
    budget = budgets.tightest(db, settings, turn)
    if budget and budget.left <= 0 and _job_of(turn) in NEED_AGENT:
        return budget
    claimed = queue.claim(db, turn)
    return _Claimed(claimed, budget) if isinstance(claimed, Turn) else claimed


def _job_of(turn: Turn) -> Job:
    if turn.kind is TurnKind.MEND:
        return Job.MEND
    command = COMMANDS.get(turn.command)
    return command.job if isinstance(command, QueuedCommand) else Job.PROMPT


def _names_skill(turn: Turn) -> bool:
    command = COMMANDS.get(turn.command)
    return isinstance(command, QueuedCommand) and command.names_skill


def _only_proposes(turn: Turn) -> bool:
    command = COMMANDS.get(turn.command)
    return isinstance(command, QueuedCommand) and command.only_proposes


def _starts_afresh(turn: Turn) -> bool:
    """Whether it is the first run of a scheduled turn, which may reuse a silent run's checkout."""
    return bool(turn.heading) and not turn.resumed and not turn.confirmed_at


def _for_proposing(spec: RunSpec) -> RunSpec:
    """For `!schedule`: take away unasked access, since an agent might do the work at once."""
    acts_unasked = spec.access in (Access.AUTO, Access.FULL)
    access = Access.READ_ONLY if acts_unasked else spec.access
    return replace(spec, only_proposes=True, access=access)
