"""Starts a sandbox in a temporary folder, and checks from inside what it keeps out of reach."""

from __future__ import annotations

import asyncio
import json
import os
import socket
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from backends.errors import CallError
from backends.process.environment import agent_environment
from backends.process.spawn import run_command
from backends.registry import create_backend
from backends.sandbox import Sandbox
from backends.types import Access, BackendAdapter, BackendError, SandboxedProgram, TurnRequest
from gateway.cli.doctor import sandbox_probe
from gateway.cli.doctor.failures import failed_check
from gateway.host.sandbox.sandboxes import Sandboxes
from gateway.model.checks import Check
from gateway.settings import Settings

_PROBE_SECONDS = 60
_SECRETS_AT_HOME = (".ssh", ".aws", ".gnupg", ".kube", ".netrc", ".git-credentials", ".config/gh")
_HOW_TO_HIDE = "Take it out of SANDBOX_READ, SANDBOX_WRITE and the installs on PATH."


async def check_sandbox(settings: Settings) -> list[Check]:
    levels = {policy.access for policy in settings.policies().values()}
    if problems := settings.sandbox_problems():
        return [failed_check("Sandbox", problem) for problem in problems]
    if settings.sandbox == "off":
        if Access.FULL in levels:
            detail = "off, with full access: agents can do all that this user can"
            return [Check("Sandbox", "warn", detail, "Set SANDBOX=bubblewrap.")]
        return [Check("Sandbox", "ok", "off")]

    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch).resolve()
        directory = top / "work"
        directory.mkdir()
        sandboxes = await Sandboxes.open(settings, directory, keep_files_in=top / "data")
        assert sandboxes
        try:
            is_auto = Access.AUTO in levels
            async with sandboxes.of_conversation("doctor", within_boundary=is_auto) as sandbox:
                checks = [Check("Sandbox", "ok", "bubblewrap works")]
                checks += await _check_boundary(settings, sandbox, directory)
                for name in settings.backends_of_all_channels():
                    checks += await _check_backend_inside(settings, name, sandbox, directory)
                return checks
        finally:
            await sandboxes.close()


async def _check_boundary(settings: Settings, sandbox: Sandbox, directory: Path) -> list[Check]:
    if not sandbox.is_closed:
        detail = "open: agents can read this user's files and reach any host"
        return [Check("Boundary", "warn", detail, "Set AGENT_ACCESS=auto, or NETWORK_ALLOW.")]

    home = Path(settings.environ.get("HOME") or Path.home())
    secrets = [*settings.private_paths(), *(home / name for name in _SECRETS_AT_HOME)]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        asked = {"paths": [str(path) for path in secrets], "port": listener.getsockname()[1]}
        script = Path(sandbox_probe.__file__).read_text()
        argv = [os.path.realpath(sys.executable), "-I", "-S", "-c", script, json.dumps(asked)]
        env = agent_environment(settings.backend_config(settings.agent_backend))
        command = await asyncio.to_thread(sandbox.enclose_tool, argv, directory, env)
        probe = await run_command(
            command.argv, cwd=directory, env=command.env, timeout=_PROBE_SECONDS
        )
    if probe.returncode:
        detail = f"nothing starts inside: {probe.stderr.decode(errors='replace').strip()}"
        return [Check("Boundary", "fail", detail, "Check SANDBOX_READ and SANDBOX_WRITE.")]

    found = json.loads(probe.stdout)
    checks = [
        Check("Boundary", "warn", f"agents can read {path}", _HOW_TO_HIDE)
        for path in found["readable"]
    ]
    if found["home"] == sandbox_probe.identity(str(home)):
        checks.append(Check("Boundary", "warn", f"agents are shown all of {home}", _HOW_TO_HIDE))
    elif not found["can_work"]:
        checks.append(Check("Boundary", "fail", "cannot write inside", "Check SANDBOX_READ."))
    if not found["can_use_git"]:
        fix = "Install git, or add its files to SANDBOX_READ."
        checks.append(Check("Boundary", "warn", "git does not work inside", fix))
    if found["reaches_loopback"]:
        detail = "agents can reach this machine's own servers"
        checks.append(Check("Boundary", "fail", detail, "Check that `bwrap` is the real one."))
    if not found["proxy_refuses"]:
        fix = "In NETWORK_ALLOW, give 127.0.0.1 only with a port."
        checks.append(Check("Boundary", "warn", "the proxy did not refuse a local port", fix))
    detail = "closed: agents cannot reach your home folder, the bot's data or the network"
    return checks or [Check("Boundary", "ok", detail)]


async def _check_backend_inside(
    settings: Settings, name: str, sandbox: Sandbox, directory: Path
) -> list[Check]:
    config = replace(settings.backend_config(name), state_dir=directory.with_name("state"))
    try:
        adapter = create_backend(name, config)
    except BackendError:
        return []  # the backend's own check reports it

    label = f"Sandbox {name}"
    request = TurnRequest(prompt="", directory=directory, access=Access.FULL, sandbox=sandbox)
    try:
        if not isinstance(adapter, SandboxedProgram):
            return []
        credentials = await adapter.try_in_sandbox(request)
    except (BackendError, CallError) as error:
        # The backend's own check reports a CLI that does not work outside either.
        return [failed_check(label, str(error))] if await _works_outside(adapter) else []
    finally:
        await adapter.close()

    if not sandbox.is_closed:
        return [Check(label, "ok", "starts inside")]
    if credentials:
        detail = f"starts inside, where agents can read {' and '.join(credentials)}"
        return [Check(label, "warn", detail, "An API key would stay outside.")]
    return [Check(label, "ok", "starts inside, and no credential goes in")]


async def _works_outside(adapter: BackendAdapter) -> bool:
    try:
        await adapter.validate()
    except BackendError:
        return False
    return True
