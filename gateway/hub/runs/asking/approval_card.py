"""Picks the card for a request, and adds what depends on who may answer it."""

from __future__ import annotations

from dataclasses import replace

from backends.text import paragraphs
from backends.types import ToolState
from gateway.hub.context import HubContext
from gateway.hub.output.cards import agent_cards
from gateway.hub.output.cards.host_card import host_card
from gateway.hub.output.cards.publish_card import publish_card
from gateway.hub.policy.approvers import has_admins
from gateway.model.chat import MAX_FOOTER, Reply
from gateway.model.connections import HostGrant, is_connection
from gateway.model.runner import ApprovalRequest
from gateway.model.turn import Turn
from gateway.text import plain

HOW_TO_DENY = "To say why not, send !deny and your reason."
_A_REASON_ENDS_YOUR_APPROVALS = "After that, you can allow nothing more in this turn."
_ONE_PULL_REQUEST = (
    "This {place} is one conversation, with all its threads but tasks. So all that is asked for in "
    "it goes to this one branch, until the pull request ends. For a separate one, use `!task`."
)


def card_for(context: HubContext, turn: Turn, request: ApprovalRequest, approval_id: str) -> Reply:
    card = bare_card(turn, request, approval_id, has_admins(context, turn))
    if request.publish and turn.shares_channel and not turn.is_in_terminal:
        place = "DM" if turn.is_in_dm else "channel"
        card = replace(card, text=paragraphs(card.text, _ONE_PULL_REQUEST.format(place=place)))
    return card if card.takes_words else _with_how_to_deny(context, turn, card)


def copy_for(context: HubContext, turn: Turn, request: ApprovalRequest, approval_id: str) -> Reply:
    """For an approver's DM. It tells nothing of the requester's message, or of where that is."""
    card = bare_card(turn, request, approval_id, has_admins(context, turn))
    if card.takes_words:  # other words in that DM are a request of the approver's own
        card = replace(card, footer="", takes_words=False)
    why = f"You get this as an approver: {plain(turn.requester_name)} asked where you cannot see."
    return _with_how_to_deny(context, turn, replace(card, text=paragraphs(card.text, why)))


def heading_of(turn: Turn, request: ApprovalRequest) -> str:
    """The card's first line, which says what is asked."""
    return bare_card(turn, request, "", can_always_allow=False).text.partition("\n")[0]


def bare_card(
    turn: Turn, request: ApprovalRequest, approval_id: str, can_always_allow: bool
) -> Reply:
    if request.publish:
        return publish_card(
            request.publish, turn.requester_name, approval_id, project=request.project
        )
    subject = request.subject
    if isinstance(subject, ToolState) and is_connection(subject):
        grant = HostGrant.parse(request.grant)
        return host_card(
            subject,
            grant,
            turn.requester_name,
            approval_id,
            can_always_allow=can_always_allow,
            project=request.project,
            asker=request.asker,
        )
    return agent_cards.card(request, turn.requester_name, approval_id)


def _with_how_to_deny(context: HubContext, turn: Turn, card: Reply) -> Reply:
    needs_two = not (context.settings.self_approval or turn.is_in_terminal)
    how = f"{HOW_TO_DENY} {_A_REASON_ENDS_YOUR_APPROVALS}" if needs_two else HOW_TO_DENY
    footer = f"{card.footer} · {how}" if card.footer else how
    if len(footer) > MAX_FOOTER:  # it would be cut
        return replace(card, text=paragraphs(card.text, how))
    return replace(card, footer=footer)
