"""The checks that `doctor` makes. None of them disturbs a running daemon."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from dataclasses import replace
from pathlib import Path

from backends.access import unsupported_options
from backends.process.spawn import run_command
from backends.registry import create_backend
from backends.types import BackendAdapterConfig, Capabilities, Installation, LocalProgram
from gateway.cli.workers import survey_workers
from gateway.host.agent.boundary import refusal_of_alerts, refusal_on_host
from gateway.model.checks import Check
from gateway.model.platform import ChatPlatform
from gateway.settings import Settings
from gateway.store.errors import StoreError
from gateway.store.locks import daemon_holding
from gateway.store.migrate import inspect_database, stays_locked

_GIBIBYTE = 2**30
_LOW_DISK_BYTES = _GIBIBYTE
_GIT_TIMEOUT_SECONDS = 30


def failed_check(name: str, problem: str) -> Check:
    """Split an error message, whose first sentence gives the cause and whose rest the fix."""
    cause, was_split, fix = problem.partition(". ")
    if was_split:
        cause += "."
    return Check(name, "fail", cause, fix)


def check_settings(settings: Settings) -> list[Check]:
    env_file = settings.env_file
    source = f"from {env_file}" if env_file else "from the environment alone"
    checks = [Check("Settings", "ok", source)]
    checks += [Check("Settings", "warn", warning) for warning in settings.warnings]
    if env_file and env_file.is_file() and env_file.stat().st_mode & stat.S_IRWXO:
        fix = f"chmod 600 {env_file}"
        checks.append(Check("Env file", "warn", "other users have access to it", fix))
    if settings.has_chat_token:
        checks += [failed_check("Serving", problem) for problem in settings.serve_problems()]
    else:
        detail = "no token is set, so `serve` will not start"
        checks.append(Check("Chat", "warn", detail, "For Slack or Discord, run `threadhand init`."))
    return checks


def check_data(settings: Settings) -> list[Check]:
    """DATA_DIR need not exist yet, as long as it can be created."""
    existing = _nearest_existing(settings.data_dir)
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        fix = "Set DATA_DIR to a folder that this user owns."
        return [Check("Data", "fail", f"cannot write in {existing}", fix)]
    return [
        _check_free_space(settings.data_dir, shutil.disk_usage(existing).free),
        _check_database(settings.database),
        _check_daemon(settings.data_dir),
    ]


def _nearest_existing(path: Path) -> Path:
    """The path itself, or the first folder above it that exists."""
    return next(candidate for candidate in (path, *path.parents) if os.path.exists(candidate))


def _check_free_space(data_dir: Path, free_bytes: int) -> Check:
    detail = f"{data_dir}, {free_bytes / _GIBIBYTE:.1f} GiB free"
    if free_bytes < _LOW_DISK_BYTES:
        return Check("Data", "warn", detail, "Free some space, or lower RETENTION_DAYS.")
    return Check("Data", "ok", detail)


def _check_database(path: Path) -> Check:
    try:
        description = inspect_database(path)
        if stays_locked(path):
            fix = "End the program that is writing to it. The daemon waits until then."
            return Check("Database", "fail", f"{path} is locked", fix)
        return Check("Database", "ok", description)
    except StoreError as error:
        return failed_check("Database", str(error))


def _check_daemon(data_dir: Path) -> Check:
    daemon = daemon_holding(data_dir)
    return Check("Daemon", "ok", f"running as {daemon}" if daemon else "not running")


async def check_backend(settings: Settings, name: str) -> list[Check]:
    # A scratch folder for the adapter's state, so that a running daemon's is not touched.
    with tempfile.TemporaryDirectory() as scratch:
        config = replace(settings.backend_config(name), state_dir=Path(scratch))
        adapter = create_backend(name, config)
        try:
            await adapter.validate()
            program = await adapter.inspect() if isinstance(adapter, LocalProgram) else None
        finally:
            await adapter.close()

    label = f"Backend {name}"
    if program:
        checks = [
            Check(label, "ok", f"{program.path} {program.version}"),
            _check_login(name, program),
        ]
    else:
        checks = [Check(label, "ok", "configured")]

    capabilities = adapter.capabilities
    for warning in unsupported_options(name, capabilities, config):
        checks.append(Check(label, "warn", warning))
    checks += _check_access_levels(settings, name, capabilities, config)
    checks += _check_watches(settings, name, capabilities)
    if capabilities.reads_anywhere and settings.sandbox == "off":
        detail = "reads any file without asking, the env file and the database too"
        checks.append(Check(label, "warn", detail, "Set SANDBOX=bubblewrap."))
    return checks


def _check_login(backend: str, program: Installation) -> Check:
    label = f"Login {backend}"
    if program.logged_in is None:
        return Check(label, "warn", "cannot tell whether it is logged in", program.login_hint)
    if program.logged_in:
        return Check(label, "ok", "has a login or a key")
    return Check(label, "fail", "not logged in", program.login_hint)


def _check_access_levels(
    settings: Settings, backend: str, capabilities: Capabilities, config: BackendAdapterConfig
) -> list[Check]:
    """A failure for each channel that allows this backend at a level that it cannot keep to."""
    checks = []
    for channel, policy in settings.policies().items():
        problem = refusal_on_host(backend, capabilities, policy.access, config, settings)
        if problem and backend in policy.allowed_backends:
            label = f"Channel {channel}" if channel else "Access"
            checks.append(failed_check(label, problem))
    return checks


def _check_watches(settings: Settings, backend: str, capabilities: Capabilities) -> list[Check]:
    """The watched channels whose alerts this backend would be refused."""
    problem = refusal_of_alerts(backend, capabilities, settings)
    checks = []
    for channel in settings.watches():
        policy = settings.policy(channel)
        if problem and backend in (policy.backend, *policy.fallbacks):
            check = failed_check(f"Watch {channel}", problem)
            checks.append(check if backend == policy.backend else replace(check, state="warn"))
    return checks


async def check_workspaces(settings: Settings) -> list[Check]:
    checks = []
    git = shutil.which("git", path=settings.environ.get("PATH"))
    if not git:
        checks.append(Check("git", "warn", "not on PATH", "Install it for worktrees and diffs."))
    if not settings.workspace_dir:
        detail = "`serve` uses an empty folder, `chat` and `ask` the current one"
        checks.append(Check("WORKSPACE_DIR", "ok", f"not set: {detail}"))
    for label, path in settings.workspaces().items():
        if not path.is_dir() or not os.access(path, os.R_OK | os.X_OK):
            checks.append(Check(label, "fail", f"cannot open {path}", "Correct the path."))
        elif not os.access(path, os.W_OK):
            checks.append(Check(label, "warn", f"cannot write in {path}", "Give it to this user."))
        elif git:
            checks.append(await _check_repository(settings, git, label, path))
    return checks


async def _check_repository(settings: Settings, git: str, label: str, path: Path) -> Check:
    environ = {name: settings.environ.get(name, "") for name in ("PATH", "HOME")}
    argv = [git, "rev-parse", "--verify", "HEAD"]
    result = await run_command(argv, cwd=path, env=environ, timeout=_GIT_TIMEOUT_SECONDS)
    if result.returncode:
        first_line = result.stderr.decode(errors="replace").partition("\n")[0]
        fix = "Worktrees, !diff, !undo and !pr need a git repository with a commit."
        return Check(label, "warn", f"{path}: {first_line}", fix)
    return Check(label, "ok", f"{path}, a git repository")


async def check_workers(settings: Settings) -> list[Check]:
    survey = await survey_workers(settings)
    if not survey.workers:
        detail = survey.problem or f"no worker at {settings.temporal_address}"
        return [Check("Workers", "fail", detail, "Start Temporal, and `threadhand worker`.")]

    checks = []
    offered: set[str] = set()
    for worker in survey.workers:
        detail = f"{worker.slots} slots: {', '.join(worker.backends)}"
        checks.append(Check(f"Worker {worker.name}", "ok", detail))
        offered.update(worker.backends)
    needed = {policy.backend for policy in settings.policies().values()}
    for name in sorted(needed - offered):
        fix = "Add it to a worker's ALLOWED_BACKENDS."
        checks.append(Check("Workers", "fail", f"none runs {name}", fix))
    return checks


async def check_platform(platform: ChatPlatform, joined_channels: set[str]) -> list[Check]:
    """Run the platform's own checks. If none fails, add the bot's channels to `joined_channels`."""
    try:
        await platform.login()
        checks = await platform.checks()
        if all(check.state != "fail" for check in checks):
            joined_channels.update(place.channel for place in await platform.channels())
        return checks
    finally:
        await platform.close()


def check_channels(
    settings: Settings, joined_channels: set[str], earlier: list[Check]
) -> list[Check]:
    """One check for each channel in CONFIG_FILE, unless an earlier check has failed it."""
    already_reported = {check.name for check in earlier}
    failed = {check.name for check in earlier if check.state == "fail"}
    checks = []
    for channel, policy in settings.policies().items():
        label = f"Channel {channel}"
        if not channel or label in already_reported:
            continue
        if causes := failed & {f"channels.{channel}.workspace", f"Backend {policy.backend}"}:
            fix = f"Mend {' and '.join(sorted(causes))}, above."
            checks.append(Check(label, "fail", "the bot cannot work in it", fix))
        elif settings.allowed_channels and channel not in settings.allowed_channels:
            fix = "Add it to ALLOWED_CHANNELS."
            checks.append(Check(label, "warn", "in CONFIG_FILE, but the bot ignores it", fix))
        elif joined_channels and channel not in joined_channels:
            fix = "Check the id, and invite the bot."
            checks.append(Check(label, "warn", "the bot is not in it", fix))
        else:
            checks.append(Check(label, "ok", f"{policy.backend}, {policy.access} access"))
    return checks
