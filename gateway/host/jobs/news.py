"""What an agent must be told of its files, since it was not there when that happened."""

from __future__ import annotations

from gateway.host.jobs.context import JobContext


async def news_for(context: JobContext) -> tuple[str, ...]:
    """A paragraph for each thing."""
    return ()
