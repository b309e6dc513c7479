"""One spare, from its making until a conversation is given it or it is thrown away."""

from __future__ import annotations

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

import structlog

from backends.errors import CallError
from backends.process.tasks import uninterrupted
from backends.types import BackendError
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.spares.names import new_name
from gateway.host.spares.origin import Origin, read_origin
from gateway.host.spares.recipe import spec_for_spare
from gateway.host.spares.workshop import Workshop
from gateway.host.workspace.changes.checkpoints import Checkpoint
from gateway.host.workspace.filling.first_index import refresh_first_index
from gateway.host.workspace.git.branches import main_remote
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.head_start import HeadStart
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.model.runner import RunSpec

log = structlog.get_logger()


class Stale(Exception):
    """A checkout that was made now would differ from the spare."""


@dataclass(frozen=True, kw_only=True)
class _Made:
    context: JobContext
    checkout: OwnCheckout
    base: str  # the branch's name
    origin: Origin  # as it was just before the checkout was made
    checkpoint: Checkpoint


class Spare:
    """Call one method at a time: `make` first, and `give_to` or `throw_away` last."""

    def __init__(self, workshop: Workshop, example: RunSpec) -> None:
        self.name = new_name()
        self._workshop = workshop
        self._spec = spec_for_spare(example, self.name)
        self._remote = ""
        self._while_spare = AsyncExitStack()
        self._made: _Made | None = None

    async def make(self) -> None:
        """Raises `HostError` for anything that a conversation would have been told or asked."""
        workshop = self._workshop
        main = await self._main_checkout()
        self._remote = await main_remote(main)
        origin = await self._read_origin()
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
        watch = workspace.contract.watch(self._spec.constraints.forbidden_globs)
        self._made = _Made(
            context=context,
            checkout=workspace.own_checkout,
            base=base,
            origin=origin,
            checkpoint=await workspace.checkpoints.take(watch),
        )
        await self._start_agent(context)

    async def keep_ready(self) -> None:
        """Raises `Stale`, or `HostError` if that cannot be told. An idle agent is replaced."""
        assert self._made
        await self._insist_on_fresh(self._made)
        checkout = self._made.checkout
        self._workshop.layout.use_marker(checkout.repo.root).touch()
        await refresh_first_index(checkout)
        await self._start_agent(self._made.context)

    async def give_to(self, spec: RunSpec) -> HeadStart:
        """Raises as `keep_ready` does, and then it is still a spare."""
        assert self._made
        made = self._made
        origin = await self._insist_on_fresh(made)
        # What it could not reach as it started, such as an MCP server's package, is now asked for.
        if spec.backend != self._spec.backend or _was_refused_a_host(made.context):
            await self._end_agent(made.context)
        await self._while_spare.aclose()
        self._workshop.names.adopt(self.name, spec.conversation)
        return HeadStart(
            checkpoint=made.checkpoint,
            watched=self._spec.constraints.forbidden_globs,
            is_remote_unchanged=origin.remote_refs == made.origin.remote_refs,
        )

    async def throw_away(self) -> None:
        """Its files are left for `Workshop.delete_retired_files`."""
        if self._made:
            await self._end_agent(self._made.context)
            with suppress(OSError):
                self._made.context.uploads.rmdir()
        await self._while_spare.aclose()
        await self._workshop.retire_spare(self.name)

    async def _insist_on_fresh(self, made: _Made) -> Origin:
        origin = await self._read_origin()
        workspace = made.context.workspace
        is_in_place = workspace.head_at_a_glance() == made.checkpoint.head
        if not (is_in_place and workspace.directory.is_dir()):
            raise Stale("its checkout was changed or deleted")
        if not origin.gives_same_checkout(made.origin, made.base):
            raise Stale("its base branch or git's settings have changed")
        return origin

    async def _read_origin(self) -> Origin:
        repository = self._spec.repository
        remote_chooses_base = bool(repository and repository.url and not repository.base)
        main = await self._main_checkout()
        return await read_origin(main, self._remote, remote_chooses_base=remote_chooses_base)

    async def _main_checkout(self) -> Repo:
        """It is looked up each time, since the operator may replace the repository."""
        workshop = self._workshop
        main = await workshop.locator.vetted_main_checkout(self._spec, workshop.contexts.commands)
        if not main:
            raise HostError("The workspace is no repository that checkouts can be made from.")
        return main

    async def _start_agent(self, context: JobContext) -> None:
        """If it does not start, the conversation's first turn finds that out, and says why."""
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
