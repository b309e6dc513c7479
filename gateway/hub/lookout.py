"""Polls for the troubles that no other part would report: the hosts' problems, and a full disk."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from pathlib import Path

from gateway.disk import problem_with_room
from gateway.hub.context import HubContext
from gateway.model.runner import HostInfo
from gateway.model.trouble import TroubleKind

_POLL_SECONDS = 5

_Details = dict[tuple[TroubleKind, str], str]  # by kind and subject


async def keep_looking_for_troubles(context: HubContext) -> None:
    reported: _Details = {}
    while True:
        present = _of_hosts(await context.runner.hosts(), context.settings.has_workers)
        present |= await _of_disk(context.settings.data_dir)
        for kind, subject in reported.keys() - present.keys():
            await context.troubles.clear(kind, subject)
        for (kind, subject), detail in present.items():
            await context.troubles.report(kind, subject, detail)
        reported = present
        await context.clock.sleep(_POLL_SECONDS)


async def _of_disk(folder: Path) -> _Details:
    problem = await asyncio.to_thread(problem_with_room, folder)
    return {(TroubleKind.DISK, str(folder)): problem} if problem else {}


def _of_hosts(hosts: Sequence[HostInfo], has_workers: bool) -> _Details:
    """If several workers have the same problem, only the first by name is mentioned."""
    details: _Details = {}
    for host in sorted(hosts, key=lambda host: host.name):
        where = f"On worker {host.name}: " if has_workers else ""
        for problem in host.problems:
            details.setdefault((problem.kind, problem.subject), where + problem.detail)
    return details
