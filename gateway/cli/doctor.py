"""`threadhand doctor`: every check, with its fix. It changes nothing, and disturbs no daemon."""

from __future__ import annotations

import asyncio
import os
import shutil
import sys
import tempfile
from collections.abc import Awaitable, Iterator
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from backends.access import refusal, unsupported_options
from backends.process.spawn import run_command
from backends.registry import create_backend
from backends.types import Access, BackendError, LocalProgram
from gateway.app import create_platforms, create_runner
from gateway.cli.terminal_io import harmless
from gateway.host.sandbox import open_sandbox
from gateway.logs import configure_logging
from gateway.masking import Masker
from gateway.model.chat import ChatError, ChatPlatform, Check, Fatal
from gateway.settings import Settings, SettingsError, load_settings
from gateway.store.database import StoreError, inspect_database
from gateway.store.locks import daemon_holding

_PATIENCE = 200  # seconds; a CLI's first run may unpack itself
_LOW_DISK = 2**30
_COLOURS = {"ok": "green", "warn": "yellow", "fail": "bold red"}


def run(env_file: Path | None) -> int:
    try:
        settings = load_settings(env_file)
    except SettingsError as error:
        rest = Check("Other checks", "warn", "not run", "Correct the settings and run this again.")
        return _report([*(_failed("Settings", p) for p in error.problems), rest], Masker())
    configure_logging(settings.model_copy(update={"log_level": "critical"}))
    return _report(asyncio.run(examine(settings)), Masker(settings.secrets()))


async def examine(settings: Settings) -> list[Check]:
    serves = any((settings.slack_bot_token, settings.slack_app_token, settings.discord_bot_token))
    groups = {"Data": asyncio.to_thread(lambda: list(_data(settings)))}
    if not (serves and settings.temporal_address):  # a hub with workers runs no agent itself
        names = (name for p in settings.policies().values() for name in p.allowed_backends)
        groups |= {f"Backend {name}": _backend(settings, name) for name in dict.fromkeys(names)}
        groups |= {"Workspace": _workspaces(settings), "Sandbox": _sandbox(settings)}
    if settings.temporal_address:
        groups["Temporal"] = _workers(settings)
    joined: set[str] = set()
    for platform in create_platforms(settings):
        groups[platform.name.capitalize()] = _platform(platform, joined)
    found = await asyncio.gather(*(_attempt(name, group) for name, group in groups.items()))
    checks = [check for group in found for check in group]
    return [*_settings(settings, serves), *checks, *_channels(settings, joined, checks)]


async def _attempt(name: str, group: Awaitable[list[Check]]) -> list[Check]:
    try:
        return await asyncio.wait_for(group, _PATIENCE)
    except TimeoutError:
        return [Check(name, "fail", f"no answer in {_PATIENCE} s", "Check the network.")]
    except (BackendError, ChatError, Fatal, SettingsError, OSError) as error:
        return [_failed(name, str(error))]


def _failed(name: str, message: str) -> Check:
    """Our error messages give the cause in one sentence, and the fix after it."""
    cause, _, fix = message.partition(". ")
    return Check(name, "fail", cause, fix)


def _settings(settings: Settings, serves: bool) -> Iterator[Check]:
    file = settings.env_file
    yield Check("Settings", "ok", f"from {file}" if file else "from the environment alone")
    yield from (Check("Settings", "warn", warning) for warning in settings.warnings)
    if file and file.is_file() and file.stat().st_mode & 0o007:
        yield Check("Env file", "warn", "other users have access to it", f"chmod 600 {file}")
    if serves:
        yield from (_failed("Serving", problem) for problem in settings.serve_problems())
    else:
        detail = "no token is set, so `serve` will not start"
        yield Check("Chat", "warn", detail, "For Slack or Discord, run `threadhand init`.")


def _data(settings: Settings) -> Iterator[Check]:
    folder = settings.data_dir
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        yield Check(
            "Data", "fail", f"cannot write in {existing}", "Set DATA_DIR to your own folder."
        )
        return
    free = shutil.disk_usage(existing).free
    detail = f"{folder}, {free / 2**30:.1f} GiB free"
    if free < _LOW_DISK:
        yield Check("Data", "warn", detail, "Free some space, or lower RETENTION_DAYS.")
    else:
        yield Check("Data", "ok", detail)
    try:
        yield Check("Database", "ok", inspect_database(settings.database))
    except StoreError as error:
        yield _failed("Database", str(error))
    daemon = daemon_holding(folder)
    yield Check("Daemon", "ok", f"running as {daemon}" if daemon else "not running")


async def _backend(settings: Settings, name: str) -> list[Check]:
    label = f"Backend {name}"
    with tempfile.TemporaryDirectory() as scratch:  # a running daemon's records stay its own
        config = replace(settings.backend_config(name), state_dir=Path(scratch))
        adapter = create_backend(name, config)
        try:
            await adapter.validate()
            program = await adapter.inspect() if isinstance(adapter, LocalProgram) else None
        finally:
            await adapter.close()

    checks = [Check(label, "ok", f"{program.path} {program.version}" if program else "configured")]
    if program and program.logged_in:
        checks.append(Check(f"Login {name}", "ok", "has a login or a key"))
    elif program and program.logged_in is None:
        checks.append(Check(f"Login {name}", "warn", "the CLI cannot tell", program.login_hint))
    elif program:
        checks.append(Check(f"Login {name}", "fail", "not logged in", program.login_hint))

    capabilities = adapter.capabilities
    checks += [
        Check(label, "warn", text) for text in unsupported_options(name, capabilities, config)
    ]
    for channel, policy in settings.policies().items():
        gap = refusal(name, capabilities, policy.access, config)
        if gap and name in policy.allowed_backends:
            checks.append(_failed(f"Channel {channel}" if channel else "Access", gap))
    if capabilities.reads_anywhere and settings.sandbox == "off":
        detail = "reads any file without asking, the env file and the database too"
        checks.append(Check(label, "warn", detail, "Set SANDBOX=bubblewrap."))
    return checks


async def _workspaces(settings: Settings) -> list[Check]:
    checks = []
    git = shutil.which("git", path=settings.environ.get("PATH"))
    if not git:
        checks.append(Check("git", "warn", "not on PATH", "Install it for worktrees and diffs."))
    if not settings.workspace_dir:
        detail = "`serve` uses an empty folder, `chat` and `ask` the current one"
        checks.append(Check("WORKSPACE_DIR", "ok", f"not set: {detail}"))
    environ = {name: settings.environ.get(name, "") for name in ("PATH", "HOME")}
    for label, path in settings.workspaces().items():
        if not path.is_dir() or not os.access(path, os.R_OK | os.X_OK):
            checks.append(Check(label, "fail", f"cannot open {path}", "Correct the path."))
        elif not os.access(path, os.W_OK):
            checks.append(Check(label, "warn", f"cannot write in {path}", "Give it to this user."))
        elif git:
            argv = [git, "rev-parse", "--verify", "HEAD"]
            head = await run_command(argv, cwd=path, env=environ, timeout=30)
            if head.returncode:
                said = head.stderr.decode(errors="replace").partition("\n")[0]
                fix = "Worktrees, !diff, !undo and !pr need a git repository with a commit."
                checks.append(Check(label, "warn", f"{path}: {said}", fix))
            else:
                checks.append(Check(label, "ok", f"{path}, a git repository"))
    return checks


async def _sandbox(settings: Settings) -> list[Check]:
    if await open_sandbox(settings):
        return [Check("Sandbox", "ok", "bubblewrap works")]
    if any(policy.access is Access.FULL for policy in settings.policies().values()):
        detail = "off, with full access: agents can do all that this user can"
        return [Check("Sandbox", "warn", detail, "Set SANDBOX=bubblewrap.")]
    return [Check("Sandbox", "ok", "off")]


async def _workers(settings: Settings) -> list[Check]:
    runner = create_runner(settings, Path.cwd())
    try:
        await runner.open()  # on Temporal this only connects and asks who is there
        workers = await runner.hosts()
    finally:
        await runner.close()
    if not workers:
        detail = getattr(runner, "problem", "") or f"no worker at {settings.temporal_address}"
        return [Check("Workers", "fail", detail, "Start Temporal, and `threadhand worker`.")]
    checks = [
        Check(f"Worker {worker.name}", "ok", f"{worker.slots} slots: {', '.join(worker.backends)}")
        for worker in workers
    ]
    offered = {name for worker in workers for name in worker.backends}
    for name in sorted({policy.backend for policy in settings.policies().values()} - offered):
        fix = "Add it to a worker's ALLOWED_BACKENDS."
        checks.append(Check("Workers", "fail", f"none runs {name}", fix))
    return checks


async def _platform(platform: ChatPlatform, joined: set[str]) -> list[Check]:
    try:
        await platform.login()
        checks = await platform.checks()
        if all(check.state != "fail" for check in checks):
            joined.update(place.channel for place in await platform.channels())
        return checks
    finally:
        await platform.close()


def _channels(settings: Settings, joined: set[str], earlier: list[Check]) -> Iterator[Check]:
    allowed = settings.allowed_channels
    for channel, policy in settings.policies().items():
        label = f"Channel {channel}"
        if not channel or any(check.name == label for check in earlier):
            continue
        if allowed and channel not in allowed:
            yield Check(label, "warn", "mapped, but not served", "Add it to ALLOWED_CHANNELS.")
        elif joined and channel not in joined:
            yield Check(label, "warn", "the bot is not in it", "Check the id, and invite the bot.")
        else:
            yield Check(label, "ok", f"{policy.backend}, {policy.access} access")


def _report(checks: list[Check], masker: Masker) -> int:
    table = Table(box=None, pad_edge=False)
    for heading in ("Check", "State", "Detail", "Fix"):
        table.add_column(heading, overflow="fold")
    for check in checks:
        texts = (check.name, check.detail, "" if check.state == "ok" else check.fix)
        name, detail, fix = (Text(harmless(masker.mask(text))) for text in texts)
        table.add_row(name, Text(check.state, _COLOURS[check.state]), detail, fix)
    failed = sum(check.state == "fail" for check in checks)
    # Piped, each check stays on one line, for grep.
    with (console := Console(width=None if sys.stdout.isatty() else 10_000)).capture() as output:
        console.print(table)
    print("\n".join(line.rstrip() for line in output.get().splitlines()))
    print(f"\n{failed} of {len(checks)} checks failed." if failed else "\nNo check failed.")
    return 1 if failed else 0
