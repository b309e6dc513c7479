"""Reminds those who can answer a card, once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from gateway.clock import SECOND
from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.hub.runs.asking import card_copies
from gateway.hub.runs.asking.approval_card import heading_of
from gateway.hub.runs.asking.summons import Summoner, Summons
from gateway.model.chat import Place, Reply
from gateway.model.turn import Turn
from gateway.store import approvals, card_posts, open_cards
from gateway.store.approvals import Approval
from gateway.store.sql import Sql
from gateway.text import plain, rough_duration

_MOST_LISTED = 3
_SHARE_LEFT = 0.5  # of the time that a card stays open


class Reminders:
    def __init__(self, context: HubContext, summoner: Summoner) -> None:
        self._context = context
        self._summoner = summoner
        self._limit = context.settings.approval_timeout_seconds

    async def remind_when_due(self, turn: Turn, card: Approval) -> None:
        db = self._context.db
        await self._context.clock.sleep(max(0, self._left(card) - self._limit * _SHARE_LEFT))
        due = await db.read(_yet_to_remind, turn, card)
        if not due or self._left(card) <= 0:
            return
        summons = Summons()
        if not all(each.is_question for each in due):
            summons = await self._summoner.patiently(turn, card)
        await db.write(self._remind, turn, card, summons)

    def _remind(self, db: Sql, turn: Turn, due: Approval, summons: Summons) -> None:
        """One reminder stands for all of the turn's open cards."""
        cards = _yet_to_remind(db, turn, due)
        if not cards:
            return
        copies: dict[tuple[str, Place], list[Approval]] = defaultdict(list)
        for card in cards:
            approvals.note_reminder(db, card.id)
            for person, posted in card_posts.copies(db, card.id).items():
                copies[person, posted.place].append(card)
        for (person, dm), theirs in copies.items():
            self._post(db, turn, dm, theirs, Reply("", notify=person))

        for card in cards:
            if not card.is_question:  # an approver may have been found since
                card_copies.send(db, self._context, turn, card, summons)
        is_with_approvers = bool(copies or summons.mentions)
        is_for_requester = not is_with_approvers or any(card.is_question for card in cards)
        if is_for_requester or summons.mentions:
            requester = turn.requester if is_for_requester else ""
            place = card_posts.place_of_card(db, due.id) or turn.place
            to_whom = Reply("", notify=requester, also_notify=summons.mentions)
            self._post(db, turn, place, cards, to_whom)

    def _post(
        self, db: Sql, turn: Turn, place: Place, cards: Sequence[Approval], to_whom: Reply
    ) -> None:
        whose = f"{plain(turn.requester_name)}'s request"
        within = rough_duration(self._left(cards[0]))
        text = f"a card above, for {whose}. It expires in {within}."
        if len(cards) > 1:
            text = f"{len(cards)} cards above, for {whose}. The first expires in {within}."
        listed = "\n".join(f"- {heading_of(turn, card.request)}" for card in cards[:_MOST_LISTED])
        reply = replace(to_whom, text=f"**Still waiting:** {text}\n\n{listed}")
        parts = posts.for_place(self._context, place, reply)
        card_posts.add_reminder(db, turn.owner, cards[0].id, parts)

    def _left(self, card: Approval) -> float:
        """Seconds until it expires."""
        return self._limit - (self._context.clock.now() - card.created_at) / SECOND


def _yet_to_remind(db: Sql, turn: Turn, due: Approval) -> list[Approval]:
    """Empty unless the card that is due is among them."""
    cards = [card for card in open_cards.of_turn(db, turn) if not card.is_reminded]
    return cards if any(card.id == due.id for card in cards) else []
