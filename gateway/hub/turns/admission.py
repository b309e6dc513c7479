"""Whether a turn may start. One that may not is closed or `Rejected`, with the reason."""

from __future__ import annotations

import structlog

from gateway.clock import DAY
from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.hub.policy import limits
from gateway.hub.policy.approvers import Approvers
from gateway.hub.policy.rights import Rights, not_a_user
from gateway.hub.turns.channel_top import reject_if_meant_for_a_thread
from gateway.hub.turns.closing import TurnCloser, store_refusal
from gateway.hub.turns.posting_check import close_if_unanswerable
from gateway.hub.turns.repository_check import RepositoryCheck
from gateway.hub.turns.talk import Talk
from gateway.model.chat import Message, Person, Reply
from gateway.model.chat_errors import ChatError, RetryLater
from gateway.model.turn import OriginKind, Priority, Turn, TurnResult, TurnState
from gateway.store import marks, queue
from gateway.store.errors import StoreError
from gateway.store.sql import Sql

_STALE = "This was written more than a day ago, so it runs only if you still want it."
_UNKNOWN_PERSON = (
    "**Not started.** The chat service would not say who asked for this. `Continue` tries again."
)
_LOOK_UP_ATTEMPTS = 8  # about a minute, which also outlasts a cached profile
# The reaction's request would otherwise delay the start of the run, by about 2 ms.
_REACTION_DELAY_SECONDS = 0.05
_COMMAND_POLL_SECONDS = 0.1

log = structlog.get_logger()


class Admission:
    def __init__(
        self,
        context: HubContext,
        rights: Rights,
        approvers: Approvers,
        closer: TurnCloser,
        talk: Talk,
    ) -> None:
        self._context = context
        self._rights = rights
        self._closer = closer
        self._approvers = approvers
        self._repository_check = RepositoryCheck(context, rights, closer)
        self._talk = talk
        self._no_reactions_until = dict.fromkeys(context.platforms, 0.0)

    async def greet(self, turn: Turn, message: Message) -> None:
        """The turn may have to wait. So refuse it now, or show that its message was seen."""
        try:
            requester = await self._rights.person(turn.requester, turn.place, _LOOK_UP_ATTEMPTS)
            if await self._allows(turn, requester):
                await self._context.clock.sleep(_REACTION_DELAY_SECONDS)
                await self._react(message)
        except StoreError:
            raise
        except Exception as error:  # `admit` checks again, and answers the turn if that fails
            log.info("turn not greeted", turn=turn.tag, error=repr(error))

    async def admit(self, turn: Turn) -> Person | None:
        """Returns its requester, if it may start now.

        Rights may have changed, and days may have passed, since it was stored. This may store its
        repository: a queued turn is read again when it is claimed, and an instant one gets None
        and stays open, so that it is taken again.
        """
        if await self._talk.close_if_talk(turn):
            return None
        requester = await self._look_up(turn)
        if not requester or not await self._allows(turn, requester):
            return None
        if await close_if_unanswerable(self._context, self._closer, turn):
            return None
        await reject_if_meant_for_a_thread(self._context, turn)
        await self._inherit_limits(turn)
        assigned = await self._repository_check.assign(turn, requester)
        if not assigned or (assigned != turn and turn.priority is Priority.INSTANT):
            return None
        turn = assigned
        if limits.writes_without_agent(turn):
            policy = self._context.settings.policy_of(turn)
            await self._context.db.read(limits.require_write_access, turn, policy)
        if self._context.clock.now() - turn.due_at > DAY and not turn.is_parked:
            await self._closer.pause(turn, _STALE)
            return None
        return requester

    async def _inherit_limits(self, task: Turn) -> None:
        """Copy the channel's limits to a `!task` again, once earlier commands there are done."""
        db, settings = self._context.db, self._context.settings
        if task.resumed or not limits.is_task_thread(settings, task):
            return
        if not await db.read(limits.opens_task, settings, task):
            return
        while await db.read(limits.channel_is_about_to_change, task):
            await self._context.clock.sleep(_COMMAND_POLL_SECONDS)
        await db.write(limits.inherit_from_channel, task)

    async def _look_up(self, turn: Turn) -> Person | None:
        """Look the requester up, waiting out any outage.

        If only this profile fails while someone else waits behind it, pause the turn and return
        None.
        """
        only_this_one_fails = False
        while True:
            attempts = 1 if only_this_one_fails else _LOOK_UP_ATTEMPTS
            try:
                return await self._rights.person(turn.requester, turn.place, attempts)
            except ChatError as error:
                if only_this_one_fails:
                    log.warning("cannot look up a requester", turn=turn.tag, error=str(error))
                    await self._closer.pause(turn, _UNKNOWN_PERSON)
                    return None
                only_this_one_fails = await self._holds_up_someone_known(turn)

    async def _holds_up_someone_known(self, turn: Turn) -> bool:
        """Whether another person waits in this conversation, and can be looked up."""
        for other in await self._context.db.read(queue.open_turns, turn.owner, turn.conversation):
            if other.requester != turn.requester and other.state is TurnState.WAITING:
                try:
                    await self._rights.person(other.requester, other.place, attempts=1)
                except ChatError:
                    return False
                return True
        return False

    async def _allows(self, turn: Turn, requester: Person) -> bool:
        if requester.has_left and not turn.origin.kind.is_a_person:  # their id may still be listed
            await self._refuse(turn)
            return False
        if self._rights.may_use(requester, turn.place):
            return True
        if await self._approvers.lets_in(requester, turn):
            return True
        await self._refuse(turn)
        return False

    async def _refuse(self, turn: Turn) -> None:
        """Say how to get access: once for each person, and only to someone who spoke to us."""
        text = not_a_user(turn.requester, as_markdown=True)
        explanation = posts.for_answer(self._context, turn, Reply(text))
        message = turn.message if turn.origin.kind is OriginKind.MESSAGE else None
        spoke_to_us = message is not None and (message.addressed or message.direct)
        is_private = message is not None and message.is_private  # its reply disturbs nobody
        mark = f"refused:{turn.place.platform}:{turn.requester}"

        def refuse(db: Sql) -> bool:
            explain = is_private or (spoke_to_us and marks.add(db, mark))
            return store_refusal(db, self._context.settings, turn, explanation if explain else [])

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
