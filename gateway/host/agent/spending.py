"""Follows what a call spends, stops it at its budget, and charges it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from backends.types import BackendEventResult, Event, Spent, TextDelta, Usage
from gateway.host.agent.pricing import with_cost, with_tokens
from gateway.interrupt import Interrupt
from gateway.model.runner import Charge

if TYPE_CHECKING:
    from gateway.settings import Settings

_LAST_WORD_SECONDS = 1


@dataclass
class Budget:
    """Drawn down by each agent call whose cost is known."""

    remaining_usd: float | None = None  # None is unlimited

    def covers(self, cost_usd: float | None = None) -> bool:
        """Whether something would be left after this cost."""
        return self.remaining_usd is None or (cost_usd or 0) < self.remaining_usd


@dataclass(frozen=True, kw_only=True)
class Account:
    """Where the cost of a call goes."""

    backend: str  # the name under which it is priced and charged
    budget: Budget
    ledger: Callable[[Charge], None] | None
    settings: Settings | None  # for the operator's prices and model tiers

    def charge(self, usage: Usage, iteration: int) -> None:
        if self.budget.remaining_usd is not None:
            self.budget.remaining_usd -= usage.cost_usd or 0
        if self.ledger:
            self.ledger(Charge(self.backend, usage, iteration))


class CallMeter:
    """Fires `over_budget` when one call has spent more than its account has left.

    It does not fire at once. The model request that passed the limit may be the call's last, and
    its answer is paid for. So the agent has a moment to return, unless it shows that it goes on.
    """

    def __init__(self, account: Account, prompt: str, model: str | None) -> None:
        self.over_budget = Interrupt()
        self._account = account
        self._prompt = prompt
        self._model = model
        self._usage = Usage()
        self._streamed: list[str] = []
        self._last_word: asyncio.TimerHandle | None = None  # set once the limit is passed

    async def observe(self, event: Event) -> Event:
        """Return the event to pass on: the same one, or for `Spent`, one with a price."""
        if self._last_word:
            self.over_budget.fire()
        if isinstance(event, TextDelta):
            self._streamed.append(event.text)
        if not isinstance(event, Spent):
            return event

        self._update_usage(event.usage)
        usage = await self._priced(self._usage)
        if not self._last_word and not self._account.budget.covers(usage.cost_usd):
            loop = asyncio.get_running_loop()
            self._last_word = loop.call_later(_LAST_WORD_SECONDS, self.over_budget.fire)
        return Spent(usage)

    async def settle(self, result: BackendEventResult, iteration: int) -> Usage:
        """Charge the account, with an estimate if the agent reported nothing."""
        if self._last_word:
            self._last_word.cancel()
        self._update_usage(result.usage)
        usage = self._usage
        if not result.rejected:  # a server does not bill what it refuses
            answer = "".join(self._streamed) if result.is_error else result.response_text
            usage = with_tokens(usage, self._prompt, answer)
        usage = await self._priced(usage)
        self._account.charge(usage, iteration)
        return usage

    def _update_usage(self, reported: Usage | None) -> None:
        if reported is None:
            return
        # An agent that is interrupted, or fails, may report nothing after it has reported some.
        if reported.total_tokens or not self._usage.total_tokens:
            self._usage = replace(reported, model=reported.model or self._usage.model)

    async def _priced(self, usage: Usage) -> Usage:
        return await with_cost(usage, self._account.backend, self._model, self._account.settings)
