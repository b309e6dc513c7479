"""Keeps the database to RETENTION_DAYS."""

from __future__ import annotations

from gateway.clock import DAY
from gateway.hub.context import HubContext
from gateway.store import retention

_BETWEEN_BATCHES_SECONDS = 0.2  # leaves the database to the turns
_BETWEEN_ROUNDS_SECONDS = 3600


async def keep_pruning(context: HubContext) -> None:
    while True:
        before = context.clock.now() - int(context.settings.retention_days * DAY)
        while await context.db.write(retention.prune_some, before):
            await context.clock.sleep(_BETWEEN_BATCHES_SECONDS)
        # Threads are forgotten only after the wait, so that catch-up has swept them first.
        await context.clock.sleep(_BETWEEN_ROUNDS_SECONDS)
        await context.db.write(retention.forget_idle_threads, before)
