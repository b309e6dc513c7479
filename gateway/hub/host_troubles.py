"""Shows as troubles the channels and backends that do not work on some host."""

from __future__ import annotations

from collections.abc import Sequence

from gateway.hub.context import HubContext
from gateway.model.runner import HostInfo
from gateway.model.trouble import TroubleKind

_POLL_SECONDS = 1

_Details = dict[tuple[TroubleKind, str], str]  # by kind and subject


async def keep_reporting_host_troubles(context: HubContext) -> None:
    has_workers = bool(context.settings.temporal_address)
    reported: _Details = {}
    while True:
        present = _details(await context.runner.hosts(), has_workers)
        for kind, subject in reported.keys() - present.keys():
            await context.troubles.clear(kind, subject)
        for (kind, subject), detail in present.items():
            await context.troubles.report(kind, subject, detail)
        reported = present
        await context.clock.sleep(_POLL_SECONDS)


def _details(hosts: Sequence[HostInfo], has_workers: bool) -> _Details:
    """If several workers have the same problem, the first by name speaks for them."""
    details: _Details = {}
    for host in sorted(hosts, key=lambda host: host.name):
        where = f"On worker {host.name}: " if has_workers else ""
        for problem in host.problems:
            details.setdefault((problem.kind, problem.subject), where + problem.detail)
    return details
