"""Keeps one run's cards, and its slot, in step with what the run is waiting for."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass

from backends.types import Decision, PermissionOption
from gateway.hub.policy.slots import Activity, Slot
from gateway.hub.runs.asking.approvals import Approvals
from gateway.model.runner import Progress, Runner
from gateway.model.turn import Turn
from gateway.store.approvals import Approval

_GO_ON = Decision(PermissionOption.ALLOW)


@dataclass(frozen=True)
class _Request:
    approval: Approval | None  # None if the run asks only for its slot
    relay: asyncio.Task[None]  # done once the run has been answered


class OpenRequests:
    """A run hears no answer until it has a slot in which to act on it."""

    def __init__(
        self,
        *,
        runner: Runner,
        approvals: Approvals,
        turn: Turn,
        slot: Slot,
        has_agent: bool,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._runner = runner
        self._approvals = approvals
        self._turn = turn
        self._slot = slot
        self._has_agent = has_agent
        self._tasks = tasks
        self._requests: dict[str, _Request] = {}  # by id
        self._answered: set[str] = set()  # the ids of those that wait for nothing but a slot

    async def match(self, progress: Progress) -> None:
        """Withdraw the cards that are no longer asked for, and post one for each new request."""
        still_asked = {progress.slot_request, *(request.id for request in progress.requests)}
        for request_id in self._requests.keys() - still_asked:
            await self._drop(request_id)

        if progress.slot_request and progress.slot_request not in self._requests:
            self._answered.add(progress.slot_request)
            relay = self._tasks.create_task(self._grant_slot(progress.slot_request))
            self._requests[progress.slot_request] = _Request(None, relay)
        for request in progress.requests:
            if request.id not in self._requests:
                approval = await self._approvals.ask(self._turn, request)
                relay = self._tasks.create_task(self._relay_decision(approval))
                self._requests[request.id] = _Request(approval, relay)
                if approval.decision:  # given to an earlier run, so this one need not wait
                    self._answered.add(request.id)

        if not self._answered:
            self._slot.turn_to(self._activity(progress))

    def stop_waiting(self) -> None:
        """The cards stay open, since the turn's next run may ask the same."""
        for request in self._requests.values():
            request.relay.cancel()

    async def _drop(self, request_id: str) -> None:
        request = self._requests.pop(request_id)
        self._answered.discard(request_id)
        if not request.relay.done():
            request.relay.cancel()
            if request.approval:
                await self._approvals.withdraw(request.approval)

    def _activity(self, progress: Progress) -> Activity:
        if progress.blocked:
            return Activity.NO_AGENT
        if progress.runs_an_allowed_tool_call:
            return Activity.WORKS
        if progress.requests:
            # By the card for a push the agent has finished, and parking would repeat its work.
            agent_waits = self._has_agent and not all(each.publish for each in progress.requests)
            return Activity.AWAITS_PERSON if agent_waits else Activity.NO_AGENT
        return Activity.AWAITS_MODEL if progress.is_retrying else Activity.WORKS

    async def _grant_slot(self, request_id: str) -> None:
        await self._slot.take()
        await self._runner.answer(self._turn.run_id, request_id, _GO_ON)

    async def _relay_decision(self, approval: Approval) -> None:
        await self._approvals.wait_for_decision(self._turn, approval)
        agent_goes_on = not approval.request.publish
        if agent_goes_on and await self._approvals.has_lapsed_grants(self._turn):
            # A run keeps the grants that it began with, so the answer goes to a new one.
            self._slot.must_park.set()
            return
        self._answered.add(approval.request.id)
        await self._slot.take()
        await self._approvals.relay(self._turn, approval)
