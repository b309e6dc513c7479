"""The host's adapters: checked at start-up if a channel depends on them, else on first use."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import structlog

from backends.access import refusal, unconsulted, unsupported_options
from backends.registry import create_backend
from backends.types import (
    Access,
    BackendAdapter,
    BackendAdapterConfig,
    BackendError,
    Confine,
    LocalProgram,
)
from gateway.settings import Settings

log = structlog.get_logger()


@dataclass(frozen=True)
class ReadyBackend:
    name: str
    adapter: BackendAdapter
    config: BackendAdapterConfig

    def refusal(self, access: Access) -> str | None:
        return refusal(self.name, self.adapter.capabilities, access, self.config)


class Backends:
    def __init__(
        self, settings: Settings, injected: Mapping[str, BackendAdapter], confine: Confine | None
    ) -> None:
        self._settings, self._injected, self._confine = settings, injected, confine
        self._ready: dict[str, ReadyBackend] = {}
        self._making: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def validate(self) -> None:
        """Raise `BackendError` with every problem of the channels' backends and fallbacks."""
        needs = [
            (name, channel, policy.access)
            for channel, policy in self._settings.policies().items()
            for name in (policy.backend, *policy.fallbacks)
        ]
        problems = await asyncio.gather(*(self._problem(*need) for need in needs))
        if any(problems):
            raise BackendError("\n".join(dict.fromkeys(filter(None, problems))))

    async def get(self, name: str) -> ReadyBackend:
        """A failure is not remembered: the operator may install the program meanwhile."""
        async with self._making[name]:
            if name not in self._ready:
                self._ready[name] = await self._make(name)
        return self._ready[name]

    async def release(self, name: str, session_id: str) -> None:
        if (agent := self._ready.get(name)) and isinstance(agent.adapter, LocalProgram):
            await agent.adapter.release(session_id)

    async def close(self) -> None:
        agents, self._ready = list(self._ready.values()), {}
        closing = (agent.adapter.close() for agent in agents)
        results = await asyncio.gather(*closing, return_exceptions=True)
        for agent, error in zip(agents, results, strict=True):
            if error:
                log.error("backend did not close", backend=agent.name, exc_info=error)

    async def _problem(self, name: str, channel: str, access: Access) -> str | None:
        try:
            gap = (await self.get(name)).refusal(access)
        except BackendError as error:
            return str(error)
        return f"Channel {channel}: {gap}" if gap and channel else gap

    async def _make(self, name: str) -> ReadyBackend:
        config = replace(self._settings.backend_config(name), confine=self._confine)
        adapter = self._injected.get(name) or create_backend(name, config)
        try:
            await adapter.validate()
        except Exception as error:
            await adapter.close()
            log.error("backend cannot run", backend=name, path=config.cli_path)
            where = f" at {config.cli_path}" if config.cli_path else ""
            raise BackendError(f"The {name} backend{where} cannot run: {error}") from error
        for warning in unsupported_options(name, adapter.capabilities, config):
            log.warning(warning, backend=name)
        agent = ReadyBackend(name, adapter, config)
        if not isinstance(adapter, LocalProgram):
            if config.permission_mode:
                log.warning(f"{name} has no modes to set by BACKEND_PERMISSION_MODE.", backend=name)
        elif self._settings.deny_rules:
            self._warn_of_unheld_rules(agent)
        return agent

    def _warn_of_unheld_rules(self, agent: ReadyBackend) -> None:
        policies = self._settings.policies().values()
        levels = {policy.access for policy in policies if agent.name in policy.allowed_backends}
        gaps = {unconsulted(agent.adapter.capabilities, level, agent.config) for level in levels}
        for gap in sorted(filter(None, gaps)):
            warning = f"DENY_RULES will not hold: {agent.name} does not consult us {gap}."
            log.warning(warning, backend=agent.name)
