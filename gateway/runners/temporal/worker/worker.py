"""`threadhand worker`: opens a local runner, connects to Temporal, and serves hubs."""

from __future__ import annotations

import asyncio

import structlog

from backends.registry import create_backend
from backends.types import BackendError
from gateway.model.runner import Runner
from gateway.runners.temporal.client import TemporalClient
from gateway.runners.temporal.errors import Misconfigured, Unreachable
from gateway.runners.temporal.waiting import RETRY_SECONDS
from gateway.runners.temporal.worker.service import WorkerService
from gateway.settings import Settings

log = structlog.get_logger()


async def run_worker(settings: Settings, local: Runner, stop: asyncio.Event) -> None:
    """Serve until `stop` is set, then drain. Raises `BackendError` if it cannot serve."""
    await local.open()
    try:
        backends = await _usable_backends(settings, local)
        if client := await _connect(settings, stop):
            await WorkerService(settings, client, local, backends).serve(stop)
    except* BackendError as errors:  # out of the service's task group
        raise errors.exceptions[0] from None
    finally:
        await local.close()


async def _usable_backends(settings: Settings, local: Runner) -> tuple[str, ...]:
    """A backend that is merely allowed may be missing here. Other workers then get its runs."""
    usable = []
    for host in await local.hosts():
        for name in host.backends:
            if _was_validated_at_opening(settings, name) or await _validates(settings, name):
                usable.append(name)
    return tuple(usable)


def _was_validated_at_opening(settings: Settings, name: str) -> bool:
    """The local runner does not open unless every channel's backend and fallbacks work."""
    policies = settings.policies().values()
    return any(name == policy.backend or name in policy.fallbacks for policy in policies)


async def _validates(settings: Settings, name: str) -> bool:
    try:
        adapter = create_backend(name, settings.backend_config(name))
        try:
            await adapter.validate()
        finally:
            await adapter.close()
    except BackendError as error:
        log.warning("backend not offered", backend=name, error=str(error))
        return False
    return True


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
