"""Posts a card to those who can answer it, and reminds them once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from backends.text import paragraphs
from backends.types import Question
from gateway.clock import SECOND
from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.hub.policy.approvers import Approvers
from gateway.hub.policy.look_ups import LookUps
from gateway.hub.runs.approval_card import card_for, copy_for
from gateway.hub.runs.summons import STILL_LOOKING, Summoner, Summons
from gateway.model.chat import Place, Reply
from gateway.model.runner import ApprovalRequest
from gateway.model.turn import Turn
from gateway.store import approvals, card_posts, marks, open_cards, outbox
from gateway.store.approvals import Approval
from gateway.store.card_posts import Copy
from gateway.store.sql import Sql, new_id
from gateway.text import duration, plain

_REMIND_AT = 0.5  # of the time that a card stays open
_LOOK_AGAIN_SECONDS = 5


class CardTeller:
    def __init__(self, context: HubContext, approvers: Approvers) -> None:
        self._context = context
        self._db = context.db
        self._summoner = Summoner(context, approvers)

    async def post(self, turn: Turn, request: ApprovalRequest) -> Approval:
        """Unless there is a card for exactly the same thing."""
        approval_id = new_id()
        summons = await self._first_summons(turn, request)
        card = card_for(turn, request, approval_id, has_admins=self._has_admins(turn))
        if summons.line:
            line = STILL_LOOKING if summons.is_unsure else summons.line
            card = replace(card, text=paragraphs(card.text, line))

        def store(db: Sql) -> Approval:
            if existing := approvals.take_up(db, turn, request):
                return existing
            approval = approvals.add(db, turn, request, approval_id)
            told = replace(card, also_notify=_mentions(db, turn, approval, summons))
            approvals.post_card(db, turn, approval, posts.for_card(self._context, turn, told))
            self._send_copies(db, turn, approval, summons)
            open_cards.note_search(
                db, approval.id, needs_approver=summons.needs_approver, goes_on=summons.is_unsure
            )
            return approvals.get(db, approval.id) or approval

        return await self._db.write(store)

    async def follow_up(self, turn: Turn, cards: Sequence[Approval]) -> None:
        """For as long as these are waited for. What is done is stored, so it happens once."""
        if self._context.platform_of(turn.place).trusts_everyone:  # they are at the terminal
            return
        if any(card.needs_approver for card in cards):
            await self._context.clock.sleep(_LOOK_AGAIN_SECONDS)
            await self._look_again(turn, cards)
        for card in cards:
            await self._remind_when_due(turn, card)

    async def _first_summons(self, turn: Turn, request: ApprovalRequest) -> Summons:
        subject = request.subject
        if isinstance(subject, Question) and not subject.is_plan:
            return Summons()
        if any(card.seeks_approvers for card in await self._db.read(open_cards.of_turn, turn)):
            return Summons(line=STILL_LOOKING, is_unsure=True)  # so only one card is held up
        return await self._summoner.summons_for(turn, LookUps(self._context.clock))

    async def _patient_summons(self, turn: Turn, card: Approval) -> Summons:
        look_ups = LookUps(self._context.clock, is_hurried=False)
        has_moved = await self._db.read(_has_moved, turn, card)
        return await self._summoner.summons_for(turn, look_ups, has_moved=has_moved)

    async def _look_again(self, turn: Turn, cards: Sequence[Approval]) -> None:
        """For those that went out without their approvers, or to where none can see them."""
        unreached = await self._db.read(_unreached, turn)
        if {card.id for card in unreached} & {card.id for card in cards}:
            summons = await self._patient_summons(turn, unreached[0])
            await self._db.write(self._tell_late, turn, summons)

    def _tell_late(self, db: Sql, turn: Turn, summons: Summons) -> None:
        """One notice stands for all such cards of the turn."""
        unsure = _unreached(db, turn)
        if not unsure:
            return
        for card in unsure:
            marks.add(db, _told_late(card))
            self._send_copies(db, turn, card, summons)
            open_cards.note_search(
                db, card.id, needs_approver=summons.needs_approver, goes_on=False
            )
        text = summons.line or "You can answer the card above yourself."
        notice = Reply(text, also_notify=summons.mentions)
        outbox.add(db, turn.owner, posts.for_place(self._context, _place(db, turn, unsure), notice))

    async def _remind_when_due(self, turn: Turn, card: Approval) -> None:
        limit = self._context.settings.approval_timeout_seconds
        await self._context.clock.sleep(max(0, self._seconds_left(card) - limit * (1 - _REMIND_AT)))
        due = await self._db.read(_yet_to_remind, turn, card)
        if not due or self._seconds_left(card) <= 0:
            return
        is_for_requester = all(each.is_question for each in due)
        summons = Summons() if is_for_requester else await self._patient_summons(turn, card)
        await self._db.write(self._remind, turn, card, summons)

    def _remind(self, db: Sql, turn: Turn, card: Approval, summons: Summons) -> None:
        """One reminder stands for all of the turn's open cards."""
        cards = _yet_to_remind(db, turn, card)
        if not cards:
            return
        for each in cards:
            open_cards.note_reminder(db, each.id)

        def remind(place: Place, of: Sequence[Approval], reply: Reply) -> None:
            reply = replace(reply, text=paragraphs(self._reminder(turn, of), reply.text))
            parts = posts.for_place(self._context, place, reply)
            card_posts.add_reminder(db, turn.owner, of[0].id, parts)

        requests = [each for each in cards if not each.is_question]
        for person, dm in summons.dms.items():
            if held := [c for c in requests if card_posts.holders(db, c.id).get(person.id)]:
                remind(dm, held, Reply("", notify=person.id))
        for each in requests:  # to an approver who has been found since
            self._send_copies(db, turn, each, summons)

        is_with_approvers = any(any(card_posts.holders(db, c.id).values()) for c in requests)
        mentions = summons.mentions if requests else ()
        is_for_requester = len(requests) < len(cards) or not (mentions or is_with_approvers)
        if mentions or is_for_requester:
            requester = turn.requester if is_for_requester else ""
            remind(
                _place(db, turn, cards), cards, Reply("", notify=requester, also_notify=mentions)
            )

    def _reminder(self, turn: Turn, cards: Sequence[Approval]) -> str:
        whose = f"{plain(turn.requester_name)}'s request"
        left = self._seconds_left(cards[0])
        within = duration(round(left / 60) * 60 if left > 60 else max(0, left))
        within = within.removesuffix(" 0 s").removesuffix(" 0 min")
        if len(cards) == 1:
            return f"**Still waiting:** a card above, for {whose}. It expires in {within}."
        return (
            f"**Still waiting:** {len(cards)} cards above, for {whose}. "
            f"The first expires in {within}."
        )

    def _send_copies(self, db: Sql, turn: Turn, approval: Approval, summons: Summons) -> None:
        """To those who have had none."""
        holders = card_posts.holders(db, approval.id)
        for person, dm in summons.dms.items():
            if person.id not in holders:
                has_admins = self._has_admins(turn)
                copy = copy_for(turn, approval.request, approval.id, has_admins=has_admins)
                parts = posts.for_place(self._context, dm, replace(copy, notify=person.id))
                card_posts.add_copy(db, turn.owner, Copy(approval.id, person), parts)

    def _seconds_left(self, card: Approval) -> float:
        waited = (self._context.clock.now() - card.created_at) / SECOND
        return self._context.settings.approval_timeout_seconds - waited

    def _has_admins(self, turn: Turn) -> bool:
        is_trusted = self._context.platform_of(turn.place).trusts_everyone
        return is_trusted or bool(self._context.settings.admins)


def _mentions(db: Sql, turn: Turn, new: Approval, summons: Summons) -> tuple[str, ...]:
    """Nobody is called to a turn again while a card that called them is open."""
    others = [card for card in open_cards.of_turn(db, turn) if card.id != new.id]
    return () if any(card.needs_approver for card in others) else summons.mentions


def _yet_to_remind(db: Sql, turn: Turn, due: Approval) -> list[Approval]:
    """Empty unless the card that is due is among them."""
    cards = [card for card in open_cards.of_turn(db, turn) if not card.is_reminded]
    return cards if any(card.id == due.id for card in cards) else []


def _unreached(db: Sql, turn: Turn) -> list[Approval]:
    def is_out_of_sight(card: Approval) -> bool:
        is_told = card_posts.holders(db, card.id) or marks.exists(db, _told_late(card))
        return card.needs_approver and not is_told and _has_moved(db, turn, card)

    cards = open_cards.of_turn(db, turn)
    return [card for card in cards if card.seeks_approvers or is_out_of_sight(card)]


def _told_late(card: Approval) -> str:
    return f"approvers told late:{card.id}"


def _has_moved(db: Sql, turn: Turn, card: Approval) -> bool:
    return _place(db, turn, [card]).channel != turn.place.channel


def _place(db: Sql, turn: Turn, cards: Sequence[Approval]) -> Place:
    return card_posts.place_of_card(db, cards[0].id) or turn.place
