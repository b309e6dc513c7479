"""What happens when the copy of a card cannot be shown to an approver. The card stays open."""

from __future__ import annotations

import structlog

from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.hub.output.delivery.substitutes import fits_on_card
from gateway.model.chat import Form, Reply
from gateway.model.chat_errors import NotAllowedHere, Refused
from gateway.store import approvals, card_posts, outbox, turns
from gateway.store.approvals import ApprovalState
from gateway.store.card_posts import Copy
from gateway.store.outbox import Delivery, Operation
from gateway.store.sql import Sql
from gateway.text import plain

NOBODY_REACHED = (
    "No approver could be reached from here. "
    "Press `Deny` to withdraw it, and ask in a channel that has one."
)
_NOT_WHOLE = "This could not be shown whole, so it cannot be allowed here."

log = structlog.get_logger()


async def give_up_if_copy(context: HubContext, refused: Delivery, refusal: Refused) -> bool:
    """Give up on a card's copy. False if this is no copy, or a plainer form can still be tried."""
    file = refused.post.file
    has_plainer_form = fits_on_card(file) if file else refused.post.form is Form.RICH
    may_work = has_plainer_form and not isinstance(refusal, NotAllowedHere)
    if refused.operation is not Operation.POST or may_work:
        return False
    copy = await context.db.read(card_posts.copy_with, refused.key)
    if not copy:
        return False
    log.warning("copy of a card not shown", place=refused.place.key, reason=str(refusal))
    context.counters.deliveries_refused.inc()
    await context.db.write(_give_up, context, copy)
    return True


def _give_up(db: Sql, context: HubContext, copy: Copy) -> None:
    """Stop sending the copy, and tell the requester, whose card says that it went out."""
    approval = approvals.get(db, copy.approval_id)
    is_open = approval is not None and approval.state is ApprovalState.OPEN
    card_posts.give_up(db, copy, _NOT_WHOLE if is_open else "")
    turn = turns.get(db, approval.turn_id) if approval and is_open else None
    if not turn:
        return
    reply = Reply(f"The card could not be sent to {plain(copy.person.name)}.")
    if not any(card_posts.holders(db, copy.approval_id).values()):
        reply = Reply(f"{reply.text} {NOBODY_REACHED}", notify=turn.requester)
    place = card_posts.place_of_card(db, copy.approval_id) or turn.place
    outbox.add(db, turn.owner, posts.for_place(context, place, reply))
