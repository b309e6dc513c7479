"""Where a platform's events enter the hub."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

import structlog

from backends.text import well_formed
from gateway.hub.commands.invocation import CommandTools
from gateway.hub.commands.overview.report import private_page
from gateway.hub.intake.border import skipped_on_error
from gateway.hub.intake.buttons import Buttons
from gateway.hub.intake.catchup import CatchUp
from gateway.hub.intake.messages import MessageIntake
from gateway.model.chat import Message, Place, Press, Reply
from gateway.store.errors import StoreError

T = TypeVar("T")
log = structlog.get_logger()


class PlatformListener:
    """The `Listener` of one platform, which acknowledges an event when our method returns."""

    def __init__(
        self,
        tools: CommandTools,
        platform_name: str,
        messages: MessageIntake,
        buttons: Buttons,
        catch_up: CatchUp,
    ) -> None:
        self._tools = tools
        self._context = tools.context
        self._rights = tools.rights
        self._platform_name = platform_name
        self._messages = messages
        self._buttons = buttons
        self._catch_up = catch_up

    def connected(self) -> None:
        log.info("connected", platform=self._platform_name)
        self._context.counters.connects.inc()
        self._catch_up.start_over()

    async def message(self, message: Message) -> None:
        await self._ending_hub_on_store_error(self._messages.received(message))

    async def edited(self, message: Message) -> None:
        await self._ending_hub_on_store_error(self._messages.edited(message))

    async def deleted(self, place: Place, message_id: str) -> None:
        await self._ending_hub_on_store_error(self._messages.deleted(place, message_id))

    async def may_use(self, user: str, place: Place) -> bool:
        return self._rights.may_use(await self._rights.person(user, place, attempts=1), place)

    async def pressed(self, press: Press) -> str:
        return await self._ending_hub_on_store_error(self._carry_out(press))

    async def overview(self, user: str, dm: Place) -> Reply:
        return await self._ending_hub_on_store_error(self._private_page(user, dm))

    async def _private_page(self, user: str, dm: Place) -> Reply:
        with skipped_on_error("an overview", dm):
            page = await private_page(self._tools, user, dm)
            return Reply(self._context.masker.mask(well_formed(page)))
        return Reply("This page could not be made. Try again in a moment.")

    async def _carry_out(self, press: Press) -> str:
        with skipped_on_error("a press", press.place):
            return await self._buttons.pressed(press)
        return "That press was not recorded. Please try again."

    async def _ending_hub_on_store_error(self, work: Awaitable[T]) -> T:
        """End the hub on a fault of the database. The SDKs would log it, and lose every message."""
        try:
            return await work
        except StoreError as error:
            self._context.tasks.create_task(_raise(error))
            # Never return, so that the event is not acknowledged. The hub's end cancels this.
            return await asyncio.Future[T]()


async def _raise(error: Exception) -> None:
    raise error
