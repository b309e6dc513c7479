"""What goes out in place of a delivery that the platform will not take."""

from __future__ import annotations

from dataclasses import replace

import structlog

from backends.types import Decision, PermissionOption
from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.hub.output.delivery import undelivered
from gateway.model.chat import Form, Post, Reply
from gateway.model.chat_errors import Refused
from gateway.model.runner import File
from gateway.store import approvals, card_posts, outbox
from gateway.store.outbox import Delivery, Operation
from gateway.store.sql import Sql
from gateway.text import code, escaped, fenced, one_line

_LARGEST_FILE_AS_TEXT = 200_000  # in bytes
_LARGEST_CARD_FILE_AS_TEXT = 20_000
_REASON_CHARS = 300
_NOT_SHOWN = "the chat service would not show this request whole"

log = structlog.get_logger()


async def store_substitute(context: HubContext, refused: Delivery, refusal: Refused) -> str | None:
    """A plainer form, or else a notice, or else nothing. It keeps the key and the position.

    A card that nobody can answer any more is denied, and its approval's id is returned.
    """
    place, reason = refused.place.key, str(refusal)
    if refused.post.file:
        return await _replace_file(context, refused, refused.post.file, refusal)
    if plainer := _plainer_form(refused):
        log.info("trying a plainer form", place=place, reason=reason)
        return await context.db.write(_replace_with_plainer, refused, plainer)
    if refused.operation is not Operation.POST:
        log.info("message left as it was", place=place, error=reason)
        await context.db.write(outbox.settle, refused, None)
    elif refused.holds_up_place and refused.post.form is not Form.NOTICE:
        return await _replace_with_notice(context, refused, refusal)
    else:
        log.warning("delivery ended", place=place, reason=reason)
        await context.db.write(outbox.settle, refused, None)
    return None


def fits_on_card(file: File) -> bool:
    """Whether a card's file is short enough to be posted as text."""
    return 0 < len(file.data) <= _LARGEST_CARD_FILE_AS_TEXT


def _plainer_form(delivery: Delivery) -> Post | None:
    post = delivery.post
    if delivery.operation is Operation.DELETE:
        return None
    if post.form is Form.RICH:
        return replace(post, form=Form.PLAIN, reply_to="", title="")
    if post.buttons and delivery.holds_up_place:
        return post.without_buttons()
    return None


def _replace_with_plainer(db: Sql, delivery: Delivery, plainer: Post) -> str | None:
    outbox.replace_post(db, delivery, plainer)
    has_lost_buttons = delivery.post.buttons and not plainer.buttons
    return _deny(db, delivery.key) if has_lost_buttons and not plainer.takes_words else None


async def _replace_with_notice(context: HubContext, lost: Delivery, refusal: Refused) -> str | None:
    """A card loses its buttons with any of its text: nobody may allow what they cannot see."""
    kept_in = await undelivered.keep(context, lost.key, lost.post.text)
    _record_loss(context, lost, str(refusal), kept_in)
    reason = escaped(one_line(refusal.for_people, _REASON_CHARS).rstrip("."))
    text = f"A message could not be posted here: {reason}."
    if lost.keep:
        text += " It asked for a decision."
    text += _where_to_find(kept_in)
    reply = Reply(text, notify=lost.post.notify, private_to=lost.post.private_to)
    (notice,) = posts.for_place(context, lost.place, reply)

    def store(db: Sql) -> str | None:
        post = replace(notice.post, form=Form.NOTICE)
        outbox.replace_post(db, lost, post)
        for change in outbox.changes_of(db, context.owner, lost):  # it has the lost text too
            outbox.replace_post(db, change, replace(post, footer=change.post.footer))
        if lost.keep:
            return _deny(db, lost.key)
        if approval_id := card_posts.card_with_part(db, lost.key):
            return _deny(db, approval_id)
        if end := outbox.end_of_card(db, context.owner, lost):
            outbox.replace_post(db, end, end.post.without_buttons())
            return _deny(db, end.key)
        return None

    return await context.db.write(store)


def _deny(db: Sql, approval_id: str) -> str | None:
    """Deny a card that nobody can answer, so that its turn does not wait until it expires.

    Returns the approval's id, which is the key of the card's post, if it was still open.
    """
    denial = Decision(PermissionOption.DENY, _NOT_SHOWN, by="threadhand")
    was_open = approvals.decide(db, approval_id, denial, "", f"Denied: {_NOT_SHOWN}.")
    return approval_id if was_open else None


async def _replace_file(
    context: HubContext, lost: Delivery, file: File, refusal: Refused
) -> str | None:
    """Long answers and cards still have to arrive when files may not be uploaded."""
    text = f"Could not attach {code(file.name)}: {refusal.for_people}"
    kept_in = ""
    approval_id = await context.db.read(card_posts.card_with_part, lost.key)
    if approval_id and fits_on_card(file):
        text += f"\n\n{fenced(file.data.decode(errors='replace'))}"
    elif file.name == posts.ANSWER_FILE and file.data:
        answer = file.data.decode(errors="replace")
        if len(file.data) <= _LARGEST_FILE_AS_TEXT:
            text += f"\n\n{answer}"
        else:
            kept_in = await undelivered.keep(context, lost.key, answer)
            text += _where_to_find(kept_in)
    _record_loss(context, lost, str(refusal), kept_in)
    post = lost.post
    reply = Reply(text, notify=post.notify, title=post.title, private_to=post.private_to)
    instead = [
        replace(each, route=lost.route) for each in posts.for_place(context, lost.place, reply)
    ]

    def store(db: Sql) -> str | None:
        outbox.substitute(db, context.owner, lost, instead)
        card_posts.note_substitutes(db, lost.key, instead[1:])  # the first takes its key
        return _deny(db, approval_id) if approval_id and not fits_on_card(file) else None

    return await context.db.write(store)


def _where_to_find(kept_in: str) -> str:
    return f"\n\nThe operator finds its text in {code(kept_in)}." if kept_in else ""


def _record_loss(context: HubContext, lost: Delivery, reason: str, kept_in: str) -> None:
    log.warning("delivery ended", place=lost.place.key, reason=reason, kept_in=kept_in)
    context.counters.deliveries_refused.inc()
