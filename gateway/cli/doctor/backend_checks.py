"""Checks that a backend starts, is logged in, and can keep to the access that it is given."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path

from backends.access import unsupported_options
from backends.registry import create_backend
from backends.types import BackendAdapterConfig, Capabilities, Installation, LocalProgram
from gateway.cli.doctor.failures import failed_check
from gateway.host.agent.boundary import refusal_of_alerts, refusal_on_host
from gateway.model.checks import Check
from gateway.settings import Settings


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
