"""The host's backends, each made and checked when it is first asked for."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import structlog

from backends.access import unconsulted, unsupported_options
from backends.background import FollowsTasks
from backends.registry import create_backend
from backends.starting_ahead import StartsAhead
from backends.types import Access, BackendAdapter, BackendError, Capabilities, Confine, LocalProgram
from gateway.host.agent.boundary import refusal_of_alerts, refusal_on_host
from gateway.host.agent.runtime import AgentRuntime
from gateway.host.agent.unsigned import with_unsigned_commits
from gateway.model.runner import RunSpec
from gateway.settings import Settings

log = structlog.get_logger()


@dataclass(frozen=True)
class ReadyBackend:
    """A backend that has passed its check, with the runtime through which all its calls go."""

    name: str
    runtime: AgentRuntime

    @property
    def adapter(self) -> BackendAdapter:
        return self.runtime.backend

    @property
    def capabilities(self) -> Capabilities:
        return self.adapter.capabilities

    def refusal(self, access: Access, settings: Settings) -> str | None:
        """Why it cannot be held to this access and these rules, with the fix. None if it can."""
        config = self.runtime.config
        return refusal_on_host(self.name, self.capabilities, access, config, settings)

    def refusal_of(self, spec: RunSpec, settings: Settings) -> str | None:
        """Why it cannot take this run, with the fix. None if it can."""
        problem = self.refusal(spec.access, settings)
        if spec.led_by_outsiders and not problem:
            return refusal_of_alerts(self.name, self.capabilities, settings)
        return problem


class Backends:
    """Makes each backend once, and keeps it. An `injected` adapter takes the place of ours."""

    def __init__(
        self,
        settings: Settings,
        injected: Mapping[str, BackendAdapter],
        confine: Confine | None,
        *,
        follows_tasks: bool = False,
    ) -> None:
        self._settings = settings
        self._injected = injected
        self._confine = confine
        self._follows_tasks = follows_tasks
        self._task_followers: list[FollowsTasks] = []
        self._ready: dict[str, ReadyBackend] = {}
        self._have_failed: set[str] = set()  # so that repeated checks do not fill the log
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def problem(self, name: str, access: Access) -> str | None:
        """Why the backend cannot run, or cannot be held to this access."""
        try:
            backend = await self.get(name)
        except BackendError as error:
            return str(error)
        return backend.refusal(access, self._settings)

    async def get(self, name: str) -> ReadyBackend:
        """The backend, made and checked at its first use. Raise `BackendError` if it cannot run.

        A failure is not remembered, since the operator may install the program meanwhile.
        """
        async with self._locks[name]:
            if name not in self._ready:
                self._ready[name] = await self._make(name)
        return self._ready[name]

    async def release(self, name: str, session_id: str) -> None:
        """End whatever the backend keeps warm for the session, which stays resumable."""
        backend = self._ready.get(name)
        if backend and isinstance(backend.adapter, LocalProgram):
            await backend.adapter.release(session_id)

    async def end_unused_session(self, name: str, directory: Path) -> None:
        """End the session that the backend has opened ahead there, if no call has taken it."""
        backend = self._ready.get(name)
        if backend and isinstance(backend.adapter, StartsAhead):
            await backend.adapter.end_unused_session(directory)

    def that_follow_tasks(self) -> list[FollowsTasks]:
        return list(self._task_followers)

    async def close(self) -> None:
        backends = list(self._ready.values())
        self._ready.clear()
        closing = [backend.adapter.close() for backend in backends]
        errors = await asyncio.gather(*closing, return_exceptions=True)
        for backend, error in zip(backends, errors, strict=True):
            if error:
                log.error("backend did not close", backend=backend.name, exc_info=error)

    async def _make(self, name: str) -> ReadyBackend:
        config = self._settings.backend_config(name)
        config = replace(config, confine=self._confine, follows_tasks=self._follows_tasks)
        try:
            config = await with_unsigned_commits(config, self._settings)
            adapter = self._injected.get(name) or create_backend(name, config)
            await _validate_or_close(adapter)
        except Exception as error:
            if name not in self._have_failed:
                self._have_failed.add(name)
                log.error("backend cannot run", backend=name, path=config.cli_path, why=str(error))
            where = f" at {config.cli_path}" if config.cli_path else ""
            raise BackendError(f"The {name} backend{where} cannot run: {error}") from error
        if isinstance(adapter, FollowsTasks):
            self._task_followers.append(adapter)
        backend = ReadyBackend(name, AgentRuntime(adapter, config))
        for warning in self._ignored_settings(backend):
            log.warning(warning, backend=name)
        return backend

    def _ignored_settings(self, backend: ReadyBackend) -> list[str]:
        """A warning for each setting that will have no effect on this backend."""
        config = backend.runtime.config
        warnings = unsupported_options(backend.name, backend.capabilities, config)
        has_cli = isinstance(backend.adapter, LocalProgram)
        if config.permission_mode and not has_cli:
            warnings.append(f"{backend.name} has no modes to set by BACKEND_PERMISSION_MODE.")
        if has_cli:
            for when in self._when_rules_are_bypassed(backend):
                warnings.append(
                    f"DENY_RULES will not hold: {backend.name} does not consult us {when}."
                )
        return warnings

    def _when_rules_are_bypassed(self, backend: ReadyBackend) -> list[str]:
        settings = self._settings
        cases = {
            unconsulted(backend.capabilities, policy.access, backend.runtime.config)
            for policy in (*settings.policies().values(), *settings.repositories().values())
            if backend.name in policy.allowed_backends
            and settings.in_repository(policy.repository).deny_rules
        }
        return sorted(case for case in cases if case)


async def _validate_or_close(adapter: BackendAdapter) -> None:
    try:
        await adapter.validate()
    except BaseException:
        await adapter.close()
        raise
