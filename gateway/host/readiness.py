"""Finds the channels, repositories, backends and servers that cannot work here."""

from __future__ import annotations

import asyncio
import os
from pathlib import Path

from gateway.host.agent.backends import Backends
from gateway.host.layout import DataLayout
from gateway.host.tools.servers import TeamServers, cause_in_one_line
from gateway.model.runner import HostProblem
from gateway.model.trouble import TroubleKind
from gateway.settings import ChannelPolicy, Settings


async def find_problems(settings: Settings, backends: Backends) -> tuple[HostProblem, ...]:
    """A problem for each channel or repository that can run no turn, and each unusable fallback."""
    layout = DataLayout(settings.data_dir)
    checks = []
    for channel, policy in settings.policies().items():
        if channel:  # the policy of all other channels was checked when the host opened
            checks.append(_check_channel(channel, policy, backends, layout))
        checks += [_check_fallback(name, policy, backends) for name in policy.fallbacks]
    for policy in settings.repositories().values():
        checks.append(_check_repository(policy, settings))

    # Unlike `gather`, a group that is cancelled waits until each check has ended its process.
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(check) for check in checks]

    # Several channels may have the same fallback, which is reported once.
    by_subject = {}
    for task in tasks:
        if problem := task.result():
            by_subject[problem.kind, problem.subject] = problem
    return tuple(by_subject.values())


async def find_server_problems(servers: TeamServers) -> tuple[HostProblem, ...]:
    """A problem for each of the team's servers that is down. The first call starts them all."""
    return tuple(
        HostProblem(TroubleKind.TOOL_SERVER, server.name, cause_in_one_line(server))
        for server in await servers.survey()
        if server.problem
    )


async def _check_channel(
    channel: str, policy: ChannelPolicy, backends: Backends, layout: DataLayout
) -> HostProblem | None:
    detail = await backends.problem(policy.backend, policy.access)
    if not detail and policy.workspace and not policy.repository:
        detail = await asyncio.to_thread(_problem_with_workspace, policy.workspace, layout)
    return HostProblem(TroubleKind.CHANNEL, channel, detail) if detail else None


async def _check_repository(policy: ChannelPolicy, settings: Settings) -> HostProblem | None:
    """Check its settings and its path. A URL is tried only at its first use, and by `doctor`."""
    repository = policy.repository
    assert repository
    if repository.network_allow and settings.sandbox == "off":
        detail = "Its `network_allow` needs a sandbox. Set SANDBOX=bubblewrap."
    elif policy.workspace and not await asyncio.to_thread(os.path.isdir, policy.workspace):
        detail = f"Its path {policy.workspace} is not a directory. Clone it there, or correct that."
    else:
        return None
    return HostProblem(TroubleKind.REPOSITORY, repository.name, detail)


async def _check_fallback(
    name: str, policy: ChannelPolicy, backends: Backends
) -> HostProblem | None:
    if detail := await backends.problem(name, policy.access):
        return HostProblem(TroubleKind.BACKEND, name, f"It cannot serve as a fallback. {detail}")
    return None


def _problem_with_workspace(workspace: Path, layout: DataLayout) -> str | None:
    is_made_on_first_use = Path(os.path.realpath(workspace)).is_relative_to(layout.real_root)
    if is_made_on_first_use or os.path.isdir(workspace):
        return None
    return f"Its workspace {workspace} is not a directory. Create it, or correct the path."
