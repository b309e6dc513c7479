"""The tokens of one turn, over Codex's main thread and those of its sub-agents."""

from __future__ import annotations

from backends.agents.codex.records import summed
from backends.cli.records import Json
from backends.cli.spec import Share
from backends.types import Usage


class Meter:
    def __init__(self, model: str | None, share: Share) -> None:
        self._model, self._share = model, share
        self._spent: dict[str, Usage] = {}  # by thread, in this turn
        self._totals: dict[str, Usage] = {}  # by thread, since it began

    def count(self, thread_id: str, token_usage: Json) -> bool:
        """False when Codex only repeats its last report."""
        last, total = _usage(token_usage["last"]), _usage(token_usage["total"])
        if total == self._totals.get(thread_id):
            return False
        self._spent[thread_id] = summed([self._spent.get(thread_id, Usage()), last])
        self._totals[thread_id] = total
        return True

    def so_far(self) -> Usage:
        return summed(list(self._spent.values()), self._model)

    def settle(self) -> Usage | None:
        """The turn's share. This moves the stored totals on, so it is called once."""
        shares = []
        for thread_id, total in self._totals.items():
            # Either can be too high: our sum by a repeat of the last turn's figures, and the
            # total by turns taken in a terminal.
            counted, grown = self._spent[thread_id], self._share(thread_id, total, None)
            shares.append(min(counted, grown, key=lambda usage: usage.total_tokens))
        return summed(shares, self._model) if shares else None


def _usage(counts: Json) -> Usage:
    return Usage(
        prompt_tokens=counts["inputTokens"],
        completion_tokens=counts["outputTokens"],
        cached_tokens=counts["cachedInputTokens"],
    )
