"""One spare, from its making until a conversation is given it or it is thrown away."""

from __future__ import annotations

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace

import structlog

from backends.errors import CallError
from backends.process.tasks import cancel_and_wait, uninterrupted
from backends.types import BackendError
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.spares.names import new_name
from gateway.host.spares.origin import Origin, read_origin, settings_of
from gateway.host.spares.recipe import spec_for_spare
from gateway.host.spares.workshop import Workshop
from gateway.host.workspace.changes.checkpoints import Checkpoint, Watch
from gateway.host.workspace.filling.first_index import refresh_first_index
from gateway.host.workspace.git.branches import main_remote
from gateway.host.workspace.git.config import config_parameters
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.head_start import HeadStart
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.model.runner import RunSpec

log = structlog.get_logger()


class Stale(Exception):
    """A checkout that was made now would differ from the spare."""


class Touched(Stale):
    """Something has changed the spare's files, as one of its agent's hooks may."""


@dataclass(frozen=True, kw_only=True)
class _Made:
    context: JobContext
    checkout: OwnCheckout
    base: str  # the branch's name
    origin: Origin  # as it was just before the checkout was made
    checkpoint: Checkpoint


class Spare:
    """Call `make` first, and `give_to` or `throw_away` last. Only `read_origin` may overlap."""

    def __init__(self, workshop: Workshop, example: RunSpec, *, with_agent: bool) -> None:
        self.name = new_name()
        self._workshop = workshop
        self._spec = spec_for_spare(example, self.name)
        self._with_agent = with_agent
        self._remote = ""
        self._while_spare = AsyncExitStack()
        self._made: _Made | None = None
        self._was_found_untouched = False

    async def make(self) -> None:
        """Raises `HostError` for anything that a conversation would have been told or asked."""
        workshop = self._workshop
        main = await self._main_checkout()
        self._remote = await main_remote(main)
        origin = await self.read_origin()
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
            origin = replace(origin, settings=await settings_of(main))
        self._made = _Made(
            context=context,
            checkout=workspace.own_checkout,
            base=base,
            origin=origin,
            checkpoint=await workspace.checkpoints.take(self._watch(context)),
        )
        await self._start_agent(context)

    async def read_origin(self) -> Origin:
        """Raises `HostError` if git fails, as when the remote cannot be reached."""
        repository = self._spec.repository
        remote_chooses_base = bool(repository and repository.url and not repository.base)
        main = await self._main_checkout()
        return await read_origin(main, self._remote, remote_chooses_base=remote_chooses_base)

    async def keep_ready(self, origin: Origin) -> None:
        """Raises `Stale`. An agent that has been ended as idle is replaced."""
        assert self._made
        made = self._made
        self._insist_on_same_origin(made, origin)
        self._workshop.layout.use_marker(made.checkout.repo.root).touch()
        await refresh_first_index(made.checkout)
        await self._insist_on_untouched(made)
        await _looks_clean(made.checkout.repo)  # which makes the next look a quick one
        await self._start_agent(made.context)

    async def give_to(self, spec: RunSpec) -> HeadStart:
        """Raises `Stale`, or `HostError` if that cannot be told. Then it is still a spare."""
        assert self._made
        made = self._made
        if not set(self._spec.always_allowed) <= set(spec.always_allowed):
            raise Stale("it could reach a host that this conversation may not")
        # A new agent gets a card for what this one was refused, such as an MCP server's package.
        is_other_agent = (spec.backend, spec.access) != (self._spec.backend, self._spec.access)
        if is_other_agent or _was_refused_a_host(made.context):
            await self._end_agent(made.context)

        reading = asyncio.create_task(self.read_origin())
        try:
            # A sandbox keeps other conversations out, which leaves only what its own agent does.
            is_safe = made.context.sandbox and self._was_found_untouched
            if not (is_safe or await _is_plainly_untouched(made)):
                await self._insist_on_untouched(made)
            origin = await reading
        finally:
            await cancel_and_wait(reading)
        self._insist_on_same_origin(made, origin)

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

    def _insist_on_same_origin(self, made: _Made, origin: Origin) -> None:
        workspace = made.context.workspace
        if not workspace.directory.is_dir():
            raise Stale("its checkout was deleted")
        is_clone = workspace.cloned_from is not None
        if not origin.gives_same_checkout(made.origin, made.base, is_clone=is_clone):
            raise Stale("its base branch or git's settings have changed")

    async def _insist_on_untouched(self, made: _Made) -> None:
        workspace = made.context.workspace
        try:
            changes = await workspace.checkpoints.since(made.checkpoint, self._watch(made.context))
        except HostError as error:
            raise Stale(f"git cannot read its checkout: {error}") from error
        if changes or workspace.head_at_a_glance() != made.checkpoint.head:
            raise Touched("its files have changed since it was set up")
        self._was_found_untouched = True

    def _watch(self, context: JobContext) -> Watch | None:
        return context.workspace.contract.watch(self._spec.constraints.forbidden_globs)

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


async def _is_plainly_untouched(made: _Made) -> bool:
    """A quick look, which can tell only if the set-up command has left the checkout clean."""
    checkpoint = made.checkpoint
    is_on_same_commit = made.context.workspace.head_at_a_glance() == checkpoint.head
    return is_on_same_commit and not checkpoint.files and await _looks_clean(made.checkout.repo)


async def _looks_clean(repo: Repo) -> bool:
    """Git notes in the index which files and folders it need not read again, to be quicker."""
    env = {"GIT_OPTIONAL_LOCKS": "1", **config_parameters([("core.untrackedCache", "true")])}
    status = ("status", "--porcelain", "--untracked-files=normal")
    with suppress(HostError):
        return not await repo.git(*status, writable=repo.history_paths, env=env)
    return False


def _was_refused_a_host(context: JobContext) -> bool:
    outlet = context.sandbox.outlet if context.sandbox else None
    return outlet is not None and outlet.hosts.has_refused_between_runs
