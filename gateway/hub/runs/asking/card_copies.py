"""Sends the copies of a card to approvers' DMs, a few at a time, since each of them notifies."""

from __future__ import annotations

from dataclasses import replace

from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.hub.runs.asking.approval_card import copy_for
from gateway.hub.runs.asking.summons import Summons
from gateway.model.turn import Turn
from gateway.store import card_posts, open_cards
from gateway.store.approvals import Approval
from gateway.store.card_posts import Copy
from gateway.store.sql import Sql

_MOST_CARDS_AT_ONCE = 3  # of one turn


def send(db: Sql, context: HubContext, turn: Turn, card: Approval, summons: Summons) -> None:
    """Send a copy to each approver who has none, unless too many earlier cards are still open."""
    holders = card_posts.holders(db, card.id)
    if not holders and not has_room(db, turn):
        return
    for person, dm in summons.dms.items():
        if person.id not in holders:
            copy = copy_for(context, turn, card.request, card.id)
            parts = posts.for_place(context, dm, replace(copy, notify=person.id))
            card_posts.add_copy(db, turn.owner, Copy(card.id, person), parts)


def has_room(db: Sql, turn: Turn) -> bool:
    sent = [card for card in open_cards.of_turn(db, turn) if card_posts.holders(db, card.id)]
    return len(sent) < _MOST_CARDS_AT_ONCE


def is_held_back(db: Sql, turn: Turn, card: Approval) -> bool:
    """It is open and has no copies, though other cards of its turn have gone by DM."""
    waiting = [each.id for each in open_cards.of_turn(db, turn) if each.needs_approver]
    is_unsent = card.id in waiting and not card_posts.holders(db, card.id)
    return is_unsent and card_posts.any_copies(db, turn.id)
