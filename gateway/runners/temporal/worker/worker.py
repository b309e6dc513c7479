"""`threadhand worker`: opens a local runner, connects to Temporal, and serves hubs."""

from __future__ import annotations

import asyncio

import structlog

from backends.types import BackendError
from gateway.runners.local import LocalRunner
from gateway.runners.temporal.client import TemporalClient
from gateway.runners.temporal.errors import Misconfigured, Unreachable
from gateway.runners.temporal.waiting import RETRY_SECONDS
from gateway.runners.temporal.worker.offer import current_offer
from gateway.runners.temporal.worker.service import WorkerService
from gateway.settings import Settings

log = structlog.get_logger()


async def run_worker(settings: Settings, local: LocalRunner, stop: asyncio.Event) -> None:
    """Serve until `stop` is set, then drain. Raises `BackendError` if it cannot serve."""
    await local.open()
    try:
        offer = await current_offer(local)
        if client := await _connect(settings, stop):
            await WorkerService(settings, client, local, offer).serve(stop)
    except* BackendError as errors:  # out of the service's task group
        raise errors.exceptions[0] from None
    finally:
        await local.close()


async def _connect(settings: Settings, stop: asyncio.Event) -> TemporalClient | None:
    """Wait for Temporal to answer. None if `stop` is set first."""
    has_warned = False
    while not stop.is_set():
        try:
            client = await TemporalClient.connect(settings, lazy=False)
            await client.presence_workflow_ids()  # only a request shows a wrong namespace or key
            return client
        except Misconfigured as error:
            raise BackendError(str(error)) from error
        except Unreachable as error:
            if not has_warned:
                log.warning("waiting for Temporal", error=str(error), cause=str(error.__cause__))
            has_warned = True
        await asyncio.sleep(RETRY_SECONDS)
    return None
