"""Deletes the spooled files that nothing needs any more, such as those that a crash has left."""

from __future__ import annotations

import asyncio

from gateway.hub.context import HubContext
from gateway.spool import delete_unused
from gateway.store.spool import in_use

_BETWEEN_ROUNDS_SECONDS = 60
# The database does not know the run of an instant turn, such as `!diff`, so new files are spared.
_NEW_SECONDS = 300


async def keep_deleting_leftover_files(context: HubContext) -> None:
    while True:
        # Listed before the database is asked, so that it already knows of each one's run.
        if old := await asyncio.to_thread(context.spool.older_than, _NEW_SECONDS):
            used = await context.db.read(in_use)
            await asyncio.to_thread(delete_unused, old, runs=used.runs, files=used.files)
        await context.clock.sleep(_BETWEEN_ROUNDS_SECONDS)
