"""`threadhand doctor`: runs every check and prints its fix. It leaves nothing behind."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from backends.types import BackendError
from gateway.app import create_platforms
from gateway.cli.channel_roles import check_channel_roles
from gateway.cli.channel_trial import channel_named, circumstances, try_channel
from gateway.cli.checks import (
    check_backend,
    check_channels,
    check_data,
    check_platform,
    check_settings,
    check_workers,
    check_workspaces,
    failed_check,
)
from gateway.cli.printing import without_control_characters
from gateway.cli.repository_checks import check_repositories
from gateway.cli.sandbox_checks import check_sandbox
from gateway.cli.server_checks import check_servers
from gateway.cli.troubles import check_troubles
from gateway.logs import configure_logging
from gateway.masking import Masker
from gateway.model.chat import Place
from gateway.model.chat_errors import ChatError, Fatal
from gateway.model.checks import Check
from gateway.settings import Settings, SettingsError, load_settings

_TIMEOUT_SECONDS = 200  # a CLI may unpack itself the first time that it starts
_WIDTH_WHEN_PIPED = 10_000  # so that each check stays on one line, for grep
_COLOURS = {"ok": "green", "warn": "yellow", "fail": "bold red"}


def doctor(env_file: Path | None, channel: str | None = None) -> int:
    """Print the table of checks, and return the exit code. `channel` is one to try, as typed."""
    try:
        settings = load_settings(env_file)
    except SettingsError as error:
        checks = [failed_check("Settings", problem) for problem in error.problems]
        fix = "Correct the settings and run this again."
        checks.append(Check("Other checks", "warn", "not run", fix))
        return _report(checks, Masker())
    place = None if channel is None else channel_named(channel, settings)
    _silence_log(settings)
    exit_code = _report(asyncio.run(_run_checks(settings)), Masker(settings.secrets()))
    if place:
        exit_code = max(exit_code, report_on_channel(settings, place))
    return exit_code


def report_on_channel(settings: Settings, channel: Place) -> int:
    """Try the channel, print a report that can go into a bug report, and return the exit code."""
    _silence_log(settings)
    print(f"\nTrying the channel {channel.channel}, which takes less than a minute.", flush=True)
    report = asyncio.run(try_channel(settings, channel))
    print(f"\n{circumstances(channel)}\n")
    exit_code = _report(report.checks, Masker(settings.secrets()))
    if report.left_to_people:
        print("\nOnly a person can check:")
        for point in report.left_to_people:
            print(f"- {point}")
    return exit_code


def _silence_log(settings: Settings) -> None:
    configure_logging(settings.model_copy(update={"log_level": "critical"}))


async def _run_checks(settings: Settings) -> list[Check]:
    """The slow checks run side by side, in groups that fail independently of each other."""
    groups: dict[str, Awaitable[list[Check]]] = {
        "Data": asyncio.to_thread(check_data, settings),
        "Troubles": asyncio.to_thread(check_troubles, settings),
    }
    is_hub_with_workers = settings.has_chat_token and settings.temporal_address
    if not is_hub_with_workers:  # such a hub runs no agent itself
        for name in settings.backends_of_all_channels():
            groups[f"Backend {name}"] = check_backend(settings, name)
        groups["Workspace"] = check_workspaces(settings)
        groups["Sandbox"] = check_sandbox(settings)
        groups["Tool servers"] = check_servers(settings)
    groups["Repositories"] = check_repositories(settings, runs_agents=not is_hub_with_workers)
    if settings.temporal_address:
        groups["Temporal"] = check_workers(settings)
    groups["Watches, schedules and OPS_CHANNEL"] = check_channel_roles(settings)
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


def _report(checks: list[Check], masker: Masker) -> int:
    _print_without_padding(_table(checks, masker))
    failures = [check for check in checks if check.state == "fail"]
    if failures:
        print(f"\n{len(failures)} of {len(checks)} checks failed.")
        return 1
    warnings = sum(check.state == "warn" for check in checks)
    print("\nNo check failed." + (f" Warnings: {warnings}." if warnings else ""))
    return 0


def _table(checks: list[Check], masker: Masker) -> Table:
    def cell(text: str) -> Text:
        return Text(without_control_characters(masker.mask(text)))

    table = Table(box=None, pad_edge=False)
    for heading in ("Check", "State", "Detail", "Fix"):
        table.add_column(heading, overflow="fold")
    for check in checks:
        state = Text(check.state, style=_COLOURS[check.state])
        fix = "" if check.state == "ok" else check.fix
        table.add_row(cell(check.name), state, cell(check.detail), cell(fix))
    return table


def _print_without_padding(table: Table) -> None:
    """Rich pads every line with spaces to the width of the table."""
    console = Console(width=None if sys.stdout.isatty() else _WIDTH_WHEN_PIPED)
    with console.capture() as output:
        console.print(table)
    for line in output.get().splitlines():
        print(line.rstrip())
