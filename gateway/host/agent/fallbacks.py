"""The backends that may take over a run, in their order."""

from __future__ import annotations

from contextlib import suppress

from backends.process.tasks import run_together
from backends.types import BackendError
from gateway.host.agent.backends import Backends, ReadyBackend
from gateway.host.agent.context import AgentContext
from gateway.model.runner import RunSpec
from gateway.settings import Settings


async def usable_alternatives(
    spec: RunSpec, backends: Backends, settings: Settings
) -> tuple[str, ...]:
    """Those of the run's alternatives that this host offers, and that could take the run."""
    names = [name for name in spec.alternatives if name in settings.backends_of_all_channels()]
    usable = set()

    async def check(name: str) -> None:
        with suppress(BackendError):
            if not (await backends.get(name)).refusal_of(spec, settings):
                usable.add(name)

    await run_together(*map(check, names))
    return tuple(name for name in names if name in usable)


class Fallbacks:
    def __init__(self, context: AgentContext, first_choice: ReadyBackend) -> None:
        self._context = context
        self._names = [name for name in context.spec.fallbacks if name != first_choice.name]

    async def next_usable(self) -> ReadyBackend | None:
        """The first fallback that can take the run. Those before it are dropped, with a notice."""
        while self._names:
            name = self._names[0]
            try:
                backend = await self._context.backends.get(name)
            except BackendError as error:
                problem: str | None = str(error)
            else:
                problem = backend.refusal_of(self._context.spec, self._context.settings)
                if not problem:
                    return backend
            self._context.progress.notice(f"{name} cannot take over: {problem}")
            del self._names[0]
        return None

    def remove(self, backend: ReadyBackend) -> None:
        """Take a backend that has taken over out of the list."""
        self._names.remove(backend.name)
