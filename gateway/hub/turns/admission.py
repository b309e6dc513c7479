"""Whether a turn may start. One that may not is closed here, with the reason."""

from __future__ import annotations

import structlog

from gateway.clock import DAY
from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.hub.policy.rights import Rights
from gateway.hub.turns.closing import TurnCloser
from gateway.model.chat import ChatError, Message, Person, Reply, RetryLater
from gateway.model.turn import Turn, TurnResult
from gateway.store import marks, runs
from gateway.store.runs import Ending
from gateway.store.sql import Sql

_STALE = "This was written more than a day ago, so it runs only if you still want it."
# The reaction's request would otherwise delay the start of the run, by about 2 ms.
_REACTION_DELAY_SECONDS = 0.05

log = structlog.get_logger()


class Admission:
    def __init__(self, context: HubContext, rights: Rights, closer: TurnCloser) -> None:
        self._context = context
        self._rights = rights
        self._closer = closer
        self._no_reactions_until = dict.fromkeys(context.platforms, 0.0)

    async def greet(self, turn: Turn, message: Message) -> None:
        """The turn may have to wait. So refuse it now, or show that its message was seen."""
        if await self._allowed_requester(turn):
            await self._context.clock.sleep(_REACTION_DELAY_SECONDS)
            await self._react(message)

    async def admit(self, turn: Turn) -> Person | None:
        """Returns its requester, if it may start now.

        Rights may have changed, and days may have passed, since it was stored.
        """
        requester = await self._allowed_requester(turn)
        if not requester:
            return None
        last_wanted_at = max(turn.requested_at, turn.confirmed_at)
        if self._context.clock.now() - last_wanted_at > DAY:
            await self._closer.pause(turn, _STALE)
            return None
        return requester

    async def _allowed_requester(self, turn: Turn) -> Person | None:
        requester = await self._rights.person(turn.requester, turn.place)
        if self._rights.may_use(requester, turn.place):
            return requester
        await self._refuse(turn)
        return None

    async def _refuse(self, turn: Turn) -> None:
        """Say how to get access: once for each person, and only to someone who spoke to us."""
        text = (
            "You are not allowed to use this bot. To get access, ask its operator to add "
            f"`{turn.requester}` to `ALLOWED_USERS`."
        )
        explanation = posts.for_answer(self._context, turn, Reply(text))
        spoke_to_us = turn.message is not None and (turn.message.addressed or turn.message.direct)
        mark = f"refused:{turn.place.platform}:{turn.requester}"

        def refuse(db: Sql) -> bool:
            explain = spoke_to_us and marks.add(db, mark)
            ending = Ending(result=TurnResult.REFUSED, posts=explanation if explain else [])
            return runs.close(db, turn, ending)

        await self._closer.close_with(refuse, turn, TurnResult.REFUSED)

    async def _react(self, message: Message) -> None:
        """A reaction is only a courtesy, so it is tried once, and not while we are rate limited."""
        clock = self._context.clock
        platform = self._context.platform_of(message.place)
        if clock.monotonic() < self._no_reactions_until[platform.name]:
            return
        try:
            await platform.react(message)
        except RetryLater as error:
            self._no_reactions_until[platform.name] = clock.monotonic() + error.seconds
        except ChatError as error:
            log.debug("no reaction", error=str(error))
