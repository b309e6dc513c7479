"""Keeps one run's cards in step with what the run is waiting for."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from gateway.hub.runs.approvals import Approvals
from gateway.model.runner import ApprovalRequest
from gateway.model.turn import Turn
from gateway.store.approvals import Approval


@dataclass(frozen=True)
class _Card:
    approval: Approval
    relay: asyncio.Task[None]  # done once the run has been told the decision


class OpenCards:
    def __init__(self, approvals: Approvals, turn: Turn, tasks: asyncio.TaskGroup) -> None:
        self._approvals = approvals
        self._turn = turn
        self._tasks = tasks
        self._cards: dict[str, _Card] = {}  # by the request's id

    async def match(self, requests: Sequence[ApprovalRequest]) -> None:
        """Withdraw the cards that are no longer asked for, and post one for each new request."""
        still_asked = {request.id for request in requests}
        for request_id in self._cards.keys() - still_asked:
            card = self._cards.pop(request_id)
            if not card.relay.done():
                card.relay.cancel()
                await self._approvals.withdraw(card.approval)

        for request in requests:
            if request.id not in self._cards:
                approval = await self._approvals.ask(self._turn, request)
                relay = self._tasks.create_task(self._approvals.relay(self._turn, approval))
                self._cards[request.id] = _Card(approval, relay)

    def stop_waiting(self) -> None:
        """The cards stay open, since the turn's next run may ask the same."""
        for card in self._cards.values():
            card.relay.cancel()
