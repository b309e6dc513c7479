"""A host's spares: one for each repository in recent use, up to MAX_SPARES."""

from __future__ import annotations

import asyncio
import contextvars

import structlog

from backends.process.tasks import cancel_and_wait
from gateway.host.errors import HostError
from gateway.host.progress import RunProgress
from gateway.host.spares.keeper import Keeper
from gateway.host.spares.recipe import Recipe, starts_from_base
from gateway.host.spares.workshop import Workshop
from gateway.host.workspace.head_start import HeadStart
from gateway.model.runner import RunSpec
from gateway.settings import Settings

log = structlog.get_logger()


class Spares:
    """Only one process may keep spares in a DATA_DIR. It makes none until a turn calls for one."""

    def __init__(self, workshop: Workshop, settings: Settings) -> None:
        self._workshop = workshop
        self._limit = settings.max_spares
        self._idle_seconds = settings.spare_idle_minutes * 60
        self._keepers: dict[Keeper, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()  # also of keepers that are clearing up
        self._left_by_kill = workshop.names.unadopted()

    async def give_to(self, spec: RunSpec, progress: RunProgress) -> HeadStart | None:
        """Make a spare the conversation's own, if it is new and one fits."""
        recipe = Recipe.of(spec)
        keeper = recipe and self._keeper_at_place_of(recipe)
        if not keeper or keeper.recipe != recipe or not self._is_new(spec):
            return None
        keeper.note_use(spec)
        return await keeper.give_to(spec, progress)

    def note_use(self, spec: RunSpec) -> None:
        """The run has a checkout of its own. Have one like it ready for the next conversation."""
        recipe = Recipe.of(spec)
        if not recipe or not self._limit:
            return
        keeper = self._keeper_at_place_of(recipe)
        if keeper and keeper.recipe == recipe:
            keeper.note_use(spec)
            return

        if keeper:  # the settings have changed
            self._dismiss(keeper)
        elif len(self._keepers) >= self._limit:
            # Or follow-ups in more repositories than that would have spares remade all the time.
            if not spec.is_first_turn:
                return
            self._dismiss(min(self._keepers, key=lambda each: each.last_used))
        self._employ(Keeper(self._workshop, recipe, spec, self._idle_seconds))

    async def tidy(self) -> None:
        """Delete the spares of an earlier process, whose settings may have been others."""
        while self._left_by_kill:
            name = self._left_by_kill.pop()
            try:
                await self._workshop.retire_spare(name)
            except (HostError, OSError) as error:
                log.warning("spare not deleted", spare=name, error=str(error))
        await self._workshop.delete_retired_files()

    async def close(self) -> None:
        self._limit = 0
        await cancel_and_wait(*self._tasks)

    def _is_new(self, spec: RunSpec) -> bool:
        """A first turn that failed has left the hub no trace, but may have left files here."""
        layout = self._workshop.layout
        conversation = spec.conversation
        return (
            starts_from_base(spec)
            and self._workshop.names.name_of(conversation) == conversation
            and not layout.checkouts_of(conversation)
            and not layout.checkpoint_store(conversation).exists()
            and not layout.boundary_mark(conversation).exists()
        )

    def _keeper_at_place_of(self, recipe: Recipe) -> Keeper | None:
        return next((each for each in self._keepers if each.recipe.place == recipe.place), None)

    def _employ(self, keeper: Keeper) -> None:
        # In a context of its own, or its log would name the turn that happened to start it.
        task = asyncio.create_task(self._run(keeper), context=contextvars.Context())
        self._keepers[keeper] = task
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _dismiss(self, keeper: Keeper) -> None:
        self._keepers.pop(keeper).cancel()

    async def _run(self, keeper: Keeper) -> None:
        try:
            await keeper.run()
        except Exception:
            log.exception("could not keep a spare")
        finally:
            self._keepers.pop(keeper, None)
