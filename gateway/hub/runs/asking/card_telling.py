"""Posts a card to those who can answer it, and follows up while it is open."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from backends.text import paragraphs
from backends.types import Question
from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.hub.policy.approvers import Approvers
from gateway.hub.runs.asking import card_copies
from gateway.hub.runs.asking.approval_card import card_for
from gateway.hub.runs.asking.reminders import Reminders
from gateway.hub.runs.asking.summons import UNSURE, Summoner, Summons
from gateway.model.chat import Reply
from gateway.model.runner import ApprovalRequest
from gateway.model.turn import Turn
from gateway.store import approvals, card_posts, marks, open_cards, outbox
from gateway.store.approvals import Approval
from gateway.store.sql import Sql, new_id

_LOOK_AGAIN_SECONDS = 5
_POSTED_YET_SECONDS = 1
_SEARCH_PAUSES_SECONDS = (0, 5, 15, 30, 60, 120)  # before each search for a card's approvers
_NOBODY_TOLD = (
    "**No approver was told:** the chat service would not say who can answer it. "
    "Ask one yourself, or press `Deny` to withdraw it."
)
_AFTER_EARLIER_CARDS = "They get it when they have answered an earlier card."


class CardTeller:
    def __init__(self, context: HubContext, approvers: Approvers) -> None:
        self._context = context
        self._db = context.db
        self._summoner = Summoner(context, approvers)
        self._reminders = Reminders(context, self._summoner)

    async def post(self, turn: Turn, request: ApprovalRequest) -> Approval:
        """Post a card for the request, or return the one that exists for exactly the same thing."""
        approval_id = new_id()
        summons = await self._first_summons(turn, request)
        line = summons.line
        if summons.dms and not await self._db.read(card_copies.has_room, turn):
            line += f" {_AFTER_EARLIER_CARDS}"
        card = card_for(self._context, turn, request, approval_id)
        if line:
            card = replace(card, text=paragraphs(card.text, line))

        def store(db: Sql) -> Approval:
            if existing := approvals.take_up(db, turn, request):
                return existing
            approval = approvals.add(db, turn, request, approval_id)
            told = replace(card, also_notify=_mentions(db, turn, summons))
            parts = posts.for_card(self._context, turn, told)
            approvals.post_card(db, turn, approval, parts)
            card_posts.note_files(db, approval.id, parts)
            card_copies.send(db, self._context, turn, approval, summons)
            approvals.note_search(
                db,
                approval.id,
                needs_approver=summons.needs_approver,
                seeks_approvers=summons.is_unsure,
            )
            return approvals.get(db, approval.id) or approval

        return await self._db.write(store)

    async def follow_up(self, turn: Turn, cards: Sequence[Approval]) -> None:
        """Send reminders, and reach approvers who were not told at first. Each happens once."""
        if self._context.platform_of(turn.place).trusts_everyone:  # they are at the terminal
            return
        async with asyncio.TaskGroup() as tasks:
            for card in cards:
                tasks.create_task(self._reminders.remind_when_due(turn, card))
                if card.needs_approver:
                    tasks.create_task(self._reach_late(turn, card))

    async def _first_summons(self, turn: Turn, request: ApprovalRequest) -> Summons:
        subject = request.subject
        if isinstance(subject, Question) and not subject.is_plan:
            return Summons()
        if any(card.seeks_approvers for card in await self._db.read(open_cards.of_turn, turn)):
            return UNSURE  # look-ups are slow just now, so do not delay this card too
        return await self._summoner.in_a_hurry(turn)

    async def _reach_late(self, turn: Turn, card: Approval) -> None:
        """For a card that went out without its approvers, or whose copies had to wait."""
        await self._search(turn, card)
        while await self._db.read(card_copies.is_held_back, turn, card):
            if await self._db.read(card_copies.has_room, turn):
                summons = await self._summoner.patiently(turn, card)
                if not summons.dms and not summons.is_unsure:
                    return
                await self._db.write(self._send_if_still_held_back, turn, card, summons)
            await self._context.clock.sleep(_LOOK_AGAIN_SECONDS)

    async def _search(self, turn: Turn, card: Approval) -> None:
        """If this fails too, the card's reminder looks for them once more."""
        while await self._db.read(card_posts.is_on_its_way, card.id):  # it may yet take a detour
            await self._context.clock.sleep(_POSTED_YET_SECONDS)
        for pause in _SEARCH_PAUSES_SECONDS:
            await self._context.clock.sleep(pause)
            if not any(each.id == card.id for each in await self._db.read(_unreached, turn)):
                return
            summons = await self._summoner.patiently(turn, card)
            if not summons.is_unsure:
                await self._db.write(self._tell_late, turn, summons)
                return
        await self._db.write(self._tell_late, turn, Summons(line=_NOBODY_TOLD))

    def _send_if_still_held_back(
        self, db: Sql, turn: Turn, card: Approval, summons: Summons
    ) -> None:
        if card_copies.is_held_back(db, turn, card):
            card_copies.send(db, self._context, turn, card, summons)

    def _tell_late(self, db: Sql, turn: Turn, summons: Summons) -> None:
        """One notice stands for all of the turn's cards that no approver has heard of."""
        cards = _unreached(db, turn)
        if not cards:
            return
        for card in cards:
            marks.add(db, _told_late(card))
            card_copies.send(db, self._context, turn, card, summons)
            approvals.note_search(
                db, card.id, needs_approver=summons.needs_approver, seeks_approvers=False
            )
        text = f"About the card above: {summons.line or 'You can answer it yourself.'}"
        place = card_posts.place_of_card(db, cards[0].id) or turn.place
        notice = posts.for_place(self._context, place, Reply(text, also_notify=summons.mentions))
        outbox.add(db, turn.owner, notice)


def _mentions(db: Sql, turn: Turn, summons: Summons) -> tuple[str, ...]:
    """Whom to mention on a new card: nobody, if an open card of the turn has mentioned them."""
    has_called = any(card.needs_approver for card in open_cards.of_turn(db, turn))
    return () if has_called else summons.mentions


def _unreached(db: Sql, turn: Turn) -> list[Approval]:
    """The cards whose approvers were not found in time, or that a detour took out of sight."""

    def is_out_of_sight(card: Approval) -> bool:
        is_told = card_posts.holders(db, card.id) or marks.exists(db, _told_late(card))
        return card.needs_approver and not is_told and card_posts.has_moved(db, card.id, turn.place)

    cards = open_cards.of_turn(db, turn)
    return [card for card in cards if card.seeks_approvers or is_out_of_sight(card)]


def _told_late(card: Approval) -> str:
    return f"approvers told late:{card.id}"
