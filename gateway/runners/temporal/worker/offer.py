"""What a worker tells hubs that it can run, and what does not work on it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from gateway.model.runner import HostProblem
from gateway.runners.local import LocalRunner

_REFRESH_SECONDS = 10


@dataclass(frozen=True)
class Offer:
    backends: tuple[str, ...]
    problems: tuple[HostProblem, ...]


async def current_offer(local: LocalRunner) -> Offer:
    """A backend may be missing here. Other workers then get its runs."""
    (host,) = await local.hosts()
    can_run = await asyncio.gather(*(local.can_run(name) for name in host.backends))
    usable = tuple(name for name, works in zip(host.backends, can_run, strict=True) if works)
    return Offer(usable, host.problems)


async def keep_offering(local: LocalRunner, announce: Callable[[Offer], None]) -> None:
    while True:
        await asyncio.sleep(_REFRESH_SECONDS)
        announce(await current_offer(local))
