"""Look-ups on a platform that we can do without: each gets one try, and a limited wait."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from enum import Enum
from typing import TypeVar

import structlog

from gateway.clock import Clock
from gateway.hub.concurrency import all_of
from gateway.hub.context import HubContext
from gateway.model.chat import Place
from gateway.model.chat_errors import ChatError, Refused
from gateway.model.turn import Turn

K = TypeVar("K")
V = TypeVar("V")

log = structlog.get_logger()


class Patience(Enum):
    """In seconds, for each look-up."""

    HURRIED = 1  # a card or a press waits for it
    BRIEF = 5  # a report does
    PATIENT = 30


class LookUps:
    def __init__(self, clock: Clock, patience: Patience = Patience.HURRIED) -> None:
        self.patience = patience
        self.has_gaps = False  # something was slow or failed, and might work later
        self._clock = clock

    async def one(self, look_up: Awaitable[V]) -> V | None:
        try:
            async with self._clock.timeout(self.patience.value):
                return await look_up
        except (ChatError, TimeoutError) as error:
            log.info("look-up failed", error=repr(error))
            self.has_gaps |= not isinstance(error, Refused)
            return None

    async def each(
        self, keys: Iterable[K], look_up: Callable[[K], Awaitable[V | None]]
    ) -> dict[K, V]:
        """All at once. The answers that came, in the order of their keys."""
        wanted = list(dict.fromkeys(keys))

        async def ask(key: K) -> V | None:
            return await self.one(look_up(key))

        answers = zip(wanted, await all_of(map(ask, wanted)), strict=True)
        return {key: answer for key, answer in answers if answer is not None}


async def if_it_answers(context: HubContext, look_up: Awaitable[V]) -> V | None:
    return await LookUps(context.clock, Patience.BRIEF).one(look_up)


async def name_of_person(context: HubContext, user: str, place: Place) -> str:
    """Empty if the platform does not say."""
    named = await if_it_answers(context, context.platform_of(place).who_is(user, place))
    return named.name if named else ""


async def link_to_thread(context: HubContext, turn: Turn, words: str) -> str:
    """The words as a Markdown link to the turn's thread, or alone if the platform gives none."""
    platform = context.platforms.get(turn.place.platform)
    if not platform:
        return words
    link = await if_it_answers(context, platform.link_to(turn.place, turn.reply_to))
    return f"[{words}]({link})" if link else words
