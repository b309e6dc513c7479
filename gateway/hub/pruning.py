"""Keeps the database to RETENTION_DAYS."""

from __future__ import annotations

from collections.abc import Callable

from gateway.clock import DAY
from gateway.hub.context import HubContext
from gateway.store import proposals, retention, talk
from gateway.store.sql import Sql

_BETWEEN_BATCHES_SECONDS = 0.2  # leaves the database to the turns
_BETWEEN_ROUNDS_SECONDS = 3600
# Marks, grants and sessions hold no messages, so a short RETENTION_DAYS need not cost people these.
_LEAST_DAYS_FOR_SMALL_ROWS = 90


async def keep_pruning(context: HubContext) -> None:
    days = context.settings.retention_days
    while True:
        now = context.clock.now()
        before = now - int(days * DAY)
        long_before = now - int(max(days, _LEAST_DAYS_FOR_SMALL_ROWS) * DAY)
        await _in_batches(context, retention.prune_turns, before)
        await _in_batches(context, retention.prune_blockers, before)
        await _in_batches(context, proposals.close_unconfirmed, now - proposals.LIFETIME)
        await _in_batches(context, proposals.prune, min(before, now - proposals.LIFETIME))
        await _in_batches(context, retention.prune_follows, long_before)
        await _in_batches(context, retention.prune_marks, long_before)
        await _in_batches(context, talk.prune_remarks, long_before)
        await _in_batches(context, retention.prune_idle_conversations, long_before)
        # Threads are forgotten only after the wait, so that catch-up has swept them first.
        await context.clock.sleep(_BETWEEN_ROUNDS_SECONDS)
        await _in_batches(context, retention.forget_idle_threads, before)


async def _in_batches(context: HubContext, prune: Callable[[Sql, int], bool], before: int) -> None:
    # A RETENTION_DAYS that stands for "never" would not fit into one of SQLite's integers.
    while await context.db.write(prune, max(before, 0)):
        await context.clock.sleep(_BETWEEN_BATCHES_SECONDS)
