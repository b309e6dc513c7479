"""Reads what the app server says of tokens and of rate limits."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from backends.cli.records import Json
from backends.cli.spec import Share
from backends.errors import reset_notice
from backends.types import Usage
from backends.usage import total_usage


class TokenTally:
    """Adds up the tokens of one call, over the main thread and those of its sub-agents."""

    def __init__(self, model: str | None, share: Share) -> None:
        self._model = model
        self._share = share
        self._spent_in_call: dict[str, Usage] = {}  # by thread
        self._running_totals: dict[str, Usage] = {}  # by thread, since it began

    def add(self, thread_id: str, report: Json) -> bool:
        """Counts a `tokenUsage` report. Returns False if Codex only repeated its last one."""
        last_request = _usage(report["last"])
        running_total = _usage(report["total"])
        if running_total == self._running_totals.get(thread_id):
            return False
        spent_before = self._spent_in_call.get(thread_id, Usage())
        self._spent_in_call[thread_id] = total_usage([spent_before, last_request])
        self._running_totals[thread_id] = running_total
        return True

    def so_far(self) -> Usage:
        return self._total(self._spent_in_call.values())

    def settle(self) -> Usage | None:
        """What the whole call used. Call it only once, as it stores the new running totals."""
        shares = []
        for thread_id, running_total in self._running_totals.items():
            # Our own count is too high if Codex repeated the last report of the previous call.
            # The growth of the total is too high if somebody used the session in a terminal.
            counted = self._spent_in_call[thread_id]
            growth = self._share(thread_id, running_total, None)
            shares.append(min(counted, growth, key=lambda usage: usage.total_tokens))
        return self._total(shares) if shares else None

    def _total(self, parts: Iterable[Usage]) -> Usage:
        return replace(total_usage(parts), model=self._model)


class AccountLimits:
    """Remembers when the account's exhausted rate limits reset. They hold for every thread."""

    def __init__(self) -> None:
        self.reset_notice = ""

    def update(self, rate_limits: Json) -> None:
        reset_times = []
        for name in ("primary", "secondary"):
            window = rate_limits.get(name) or {}
            if window.get("usedPercent", 0) >= 100:
                reset_times.append(window["resetsAt"])
        self.reset_notice = reset_notice(max(reset_times)) if reset_times else ""


def _usage(counts: Json) -> Usage:
    return Usage(
        prompt_tokens=counts["inputTokens"],
        completion_tokens=counts["outputTokens"],
        cached_tokens=counts["cachedInputTokens"],
    )
