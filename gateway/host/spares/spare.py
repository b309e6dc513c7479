"""One spare, from its making until a conversation is given it or it is thrown away."""

from __future__ import annotations

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

import structlog

from backends.errors import CallError
from backends.process.tasks import cancel_and_wait, uninterrupted
from backends.types import BackendError
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.spares.names import new_name
from gateway.host.spares.ready_checkout import ReadyCheckout, Stale
from gateway.host.spares.recipe import spec_for_spare
from gateway.host.spares.repository_state import RepositoryState, read_repository_state, settings_of
from gateway.host.spares.workshop import Workshop
from gateway.host.workspace.git.branches import main_remote
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.head_start import HeadStart
from gateway.model.runner import RunSpec

log = structlog.get_logger()


class Spare:
    """Call `make` first, and `give_to` or `throw_away` last. Only `read_state` may overlap."""

    def __init__(self, workshop: Workshop, example: RunSpec, *, with_agent: bool) -> None:
        self.name = new_name()
        self._workshop = workshop
        self._spec = spec_for_spare(example, self.name)
        self._with_agent = with_agent
        self._remote = ""
        self._while_spare = AsyncExitStack()
        # Both are set once the checkout is ready.
        self._context: JobContext | None = None
        self._checkout: ReadyCheckout | None = None

    async def make(self) -> None:
        """Raises `HostError` for anything that a conversation would have been told or asked."""
        workshop = self._workshop
        main = await self._main_checkout()
        self._remote = await main_remote(main)
        state = await self.read_state()
        await uninterrupted(asyncio.to_thread(workshop.names.reserve, self.name))
        context = await workshop.contexts.for_spare(self._spec, self._while_spare)

        workspace = context.workspace
        base = workshop.locator.name_of_base(workspace)
        if context.progress.notices:
            raise HostError(context.progress.notices[0])
        if _was_refused_a_host(context):
            raise HostError("The set-up command needs a host that a person must allow.")
        if not workspace.own_checkout or not base:
            raise HostError("The repository has no base branch.")
        if not workspace.cloned_from:  # a worktree's set-up command may change the shared settings
            state = replace(state, settings=await settings_of(main))
        watched = self._spec.constraints.forbidden_globs
        self._context = context
        self._checkout = ReadyCheckout(
            workspace=workspace,
            own=workspace.own_checkout,
            base=base,
            state=state,
            checkpoint=await workspace.checkpoints.take(workspace.contract.watch(watched)),
            watched=watched,
        )
        await self._start_agent(context)

    async def read_state(self) -> RepositoryState:
        """Raises `HostError` if git fails, as when the remote cannot be reached."""
        repository = self._spec.repository
        remote_chooses_base = bool(repository and repository.url and not repository.base)
        main = await self._main_checkout()
        return await read_repository_state(
            main, self._remote, remote_chooses_base=remote_chooses_base
        )

    async def keep_ready(self, state: RepositoryState) -> None:
        """Raises `Stale`. An agent that has been ended as idle is replaced."""
        assert self._context and self._checkout
        self._checkout.insist_on_same_repository(state)
        self._workshop.layout.use_marker(self._context.workspace.root).touch()
        await self._checkout.insist_on_untouched()
        await self._start_agent(self._context)

    async def give_to(self, spec: RunSpec) -> HeadStart:
        """Raises `Stale`, or `HostError` if that cannot be told. Then it is still a spare."""
        assert self._context and self._checkout
        checkout = self._checkout
        if not set(self._spec.always_allowed).issubset(spec.always_allowed):
            raise Stale("it could reach a host that this conversation may not")
        # A new agent gets a card for what this one was refused, such as an MCP server's package.
        is_other_agent = (spec.backend, spec.access) != (self._spec.backend, self._spec.access)
        if is_other_agent or _was_refused_a_host(self._context):
            await self._end_agent(self._context)

        reading = asyncio.create_task(self.read_state())
        try:
            await checkout.insist_on_untouched_quickly()
            state = await reading
        finally:
            await cancel_and_wait(reading)
        checkout.insist_on_same_repository(state)

        await self._while_spare.aclose()
        self._workshop.names.adopt(self.name, spec.conversation)
        return HeadStart(
            checkpoint=checkout.checkpoint,
            watched=checkout.watched,
            is_remote_unchanged=state.remote_refs == checkout.state.remote_refs,
        )

    async def throw_away(self) -> None:
        """Its files are left for `Workshop.delete_retired_files`."""
        if self._context:
            await self._end_agent(self._context)
            with suppress(OSError):
                self._context.uploads.rmdir()
        await self._while_spare.aclose()
        await self._workshop.retire_spare(self.name)

    async def _main_checkout(self) -> Repo:
        """It is looked up each time, since the operator may replace the repository."""
        workshop = self._workshop
        main = await workshop.locator.vetted_main_checkout(self._spec, workshop.contexts.commands)
        if not main:
            raise HostError("The workspace is no repository that checkouts can be made from.")
        return main

    async def _start_agent(self, context: JobContext) -> None:
        """If it does not start, the conversation's first turn finds that out, and says why."""
        if not self._with_agent:
            return
        try:
            backend = await context.backends.get(self._spec.backend)
            await context.driver(backend).start_ahead()
        except (BackendError, CallError) as error:
            log.debug("a spare's agent did not start", error=str(error))

    async def _end_agent(self, context: JobContext) -> None:
        await context.backends.end_unused_session(self._spec.backend, context.workspace.directory)


def _was_refused_a_host(context: JobContext) -> bool:
    outlet = context.sandbox.outlet if context.sandbox else None
    return outlet is not None and outlet.hosts.has_refused_between_runs
