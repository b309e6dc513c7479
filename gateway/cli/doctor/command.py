"""`threadhand doctor`: runs every check and prints its fix. It leaves nothing behind."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from pathlib import Path

from backends.types import BackendError
from gateway.app import create_platforms
from gateway.cli.doctor.backend_checks import check_backend
from gateway.cli.doctor.channel_trial import channel_named, report_on_channel
from gateway.cli.doctor.chat_checks import check_channels, check_platform
from gateway.cli.doctor.data_checks import check_data
from gateway.cli.doctor.failures import failed_check
from gateway.cli.doctor.posting_checks import check_posting_channels
from gateway.cli.doctor.repository_checks import check_repositories
from gateway.cli.doctor.sandbox_checks import check_sandbox
from gateway.cli.doctor.server_checks import check_servers
from gateway.cli.doctor.settings_checks import check_settings
from gateway.cli.doctor.table import print_checks
from gateway.cli.doctor.trouble_checks import check_troubles
from gateway.cli.doctor.worker_checks import check_workers
from gateway.cli.doctor.workspace_checks import check_workspaces
from gateway.cli.loading import silence_log
from gateway.masking import Masker
from gateway.model.chat_errors import ChatError, Fatal
from gateway.model.checks import Check
from gateway.settings import Settings, SettingsError, load_settings

_TIMEOUT_SECONDS = 200  # a CLI may unpack itself the first time that it starts


def doctor(env_file: Path | None, channel: str | None = None) -> int:
    """Print the table of checks, and return the exit code. `channel` is one to try, as typed."""
    try:
        settings = load_settings(env_file)
    except SettingsError as error:
        checks = [failed_check("Settings", problem) for problem in error.problems]
        fix = "Correct the settings and run this again."
        checks.append(Check("Other checks", "warn", "not run", fix))
        return print_checks(checks, Masker())
    place = None if channel is None else channel_named(channel, settings)
    silence_log(settings)
    exit_code = print_checks(asyncio.run(_run_checks(settings)), Masker(settings.secrets()))
    if place:
        exit_code = max(exit_code, report_on_channel(settings, place))
    return exit_code


async def _run_checks(settings: Settings) -> list[Check]:
    """The slow checks run side by side, in groups that fail independently of each other."""
    groups: dict[str, Awaitable[list[Check]]] = {
        "Data": asyncio.to_thread(check_data, settings),
        "Troubles": asyncio.to_thread(check_troubles, settings),
    }
    is_hub_with_workers = settings.has_chat_token and settings.temporal_address
    runs_agents = not is_hub_with_workers
    if runs_agents:
        for name in settings.backends_of_all_channels():
            groups[f"Backend {name}"] = check_backend(settings, name)
        groups["Workspace"] = check_workspaces(settings)
        groups["Sandbox"] = check_sandbox(settings)
        groups["Tool servers"] = check_servers(settings)
    groups["Repositories"] = check_repositories(settings, runs_agents=runs_agents)
    if settings.temporal_address:
        groups["Temporal"] = check_workers(settings)
    groups["Watches, schedules and OPS_CHANNEL"] = check_posting_channels(settings)
    joined_channels: set[str] = set()
    for platform in create_platforms(settings):
        groups[platform.name.capitalize()] = check_platform(platform, joined_channels)

    results = await asyncio.gather(*(_run_group(name, group) for name, group in groups.items()))
    checks = check_settings(settings)
    for result in results:
        checks += result
    return checks + check_channels(settings, joined_channels, earlier=checks)


async def _run_group(name: str, group: Awaitable[list[Check]]) -> list[Check]:
    """A group that hangs or raises becomes one failed check."""
    try:
        return await asyncio.wait_for(group, _TIMEOUT_SECONDS)
    except TimeoutError:
        return [Check(name, "fail", f"no answer in {_TIMEOUT_SECONDS} s", "Check the network.")]
    except (BackendError, ChatError, Fatal, SettingsError, OSError) as error:
        return [failed_check(name, str(error))]
