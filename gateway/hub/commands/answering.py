"""Answers to cards that come in words: `!deny`, and plain messages under a card."""

from __future__ import annotations

from collections.abc import Sequence

from backends.types import Question
from gateway.hub.commands.invocation import Invocation
from gateway.hub.errors import Rejected
from gateway.hub.output import posts
from gateway.hub.policy.card_replies import cards_meant_by
from gateway.model.chat import Message, Reply
from gateway.model.denials import consents, reason_in
from gateway.model.turn import TurnResult
from gateway.store import cursors, open_cards, outbox
from gateway.store.open_cards import OpenCard
from gateway.text import escaped

_WHICH_CARD = (
    "**Nothing was denied:** {count} cards are open here, and I cannot tell which you mean. "
    "Send this again as a reply to that card, or answer the others with their buttons first."
)
_PRESS_ALLOW = "**Nothing was allowed:** words cannot do that. Press `Allow` on the card."
_FILES_FOLLOW = (
    "(Files came with this answer. You get them with the next message, so end your turn now if "
    "you need them.)"
)
_FILES_QUEUED = "The agent has your words. It gets the files next, when this turn ends."
_FILES_LEFT_OUT = "The agent has your words, but files cannot go with them from here."


async def deny(invocation: Invocation) -> Reply | None:
    message = invocation.turn.message
    cards = await invocation.db.read(open_cards.above, message) if message else []
    if not message or not cards:
        raise Rejected("No card is open here. `!stop` ends the running turn.")
    theirs = await _theirs_to_answer(invocation, cards)
    if len(theirs) > 1:
        raise Rejected(_WHICH_CARD.format(count=len(theirs)))
    (card, *_) = theirs or cards  # if none is theirs, the refusal says whose it is
    reason = (await invocation.readable_argument()).strip()
    approvals = invocation.tools.approvals
    if refusal := await approvals.deny(card.approval.id, invocation.person, reason):
        raise Rejected(escaped(refusal))
    if _has_files(message):
        return Reply(f"Denied. {_FILES_LEFT_OUT}")
    if invocation.turn.is_in_terminal or message.is_private:  # these wait for a reply
        return Reply("Denied.")
    await invocation.tools.closer.close(invocation.turn, TurnResult.ANSWERED, None)  # the card says
    return None


async def answer_in_words(invocation: Invocation) -> Reply | None:
    """Take a plain message as the answer to an open card.

    If its author may not answer, or the card has closed, it is treated like any other message.
    """
    turn = invocation.turn
    message = turn.message
    assert message, "only a message is ever taken for an answer"
    cards = await invocation.db.read(cards_meant_by, message, turn.text)
    theirs = await _theirs_to_answer(invocation, cards)
    # A terminal has its own "yes", and waits until the card is answered.
    if consents(turn.text) and not turn.is_in_terminal:
        questions = [card for card in theirs if card.approval.is_question]
        if theirs and not questions:
            raise Rejected(_PRESS_ALLOW)
        theirs = questions
    if len(theirs) > 1 and not all(map(_takes_any_words, theirs)):
        raise Rejected(_WHICH_CARD.format(count=len(theirs)))

    if theirs and await _answer(invocation, theirs[0], message):
        if _files_can_follow(invocation, theirs[0], message):
            await _queue_files(invocation)
            return None
        if _has_files(message):
            return Reply(_FILES_LEFT_OUT)
    elif message.is_to_bot or not cards or cards[0].turn.requester == message.author:
        await invocation.queue_as_request()
        return None
    else:
        await invocation.db.write(cursors.note_talk, message)
    await invocation.tools.closer.close(turn, TurnResult.ANSWERED, None)  # the card shows an answer
    return None


async def _theirs_to_answer(invocation: Invocation, cards: Sequence[OpenCard]) -> list[OpenCard]:
    """The cards that this person may deny. Words never allow anything, so that right is enough."""
    if invocation.turn.is_in_terminal:  # it shows one card at a time, oldest first
        return list(cards[:1])
    why_not = invocation.tools.approvers.why_not_answer
    return [
        card
        for card in cards
        if not await why_not(invocation.person, card.turn, card.approval, denies=True)
    ]


async def _answer(invocation: Invocation, card: OpenCard, message: Message) -> bool:
    """False if another answer came first."""
    approvals = invocation.tools.approvals
    words = await invocation.readable_argument()
    aside = _FILES_FOLLOW if _files_can_follow(invocation, card, message) else ""
    card_id, person = card.approval.id, invocation.person
    if _takes_any_words(card):
        return not await approvals.answer_in_words(card_id, person, words, aside)
    return not await approvals.deny(card_id, person, reason_in(words) or "", aside)


def _takes_any_words(card: OpenCard) -> bool:
    return isinstance(card.approval.request.subject, Question) and not card.is_copy


def _has_files(message: Message) -> bool:
    return any(not file.is_quoted for file in message.files)


def _files_can_follow(invocation: Invocation, card: OpenCard, message: Message) -> bool:
    """Whether the message can also be queued as a request, since an answer cannot carry files."""
    turn = invocation.turn
    may_ask = invocation.tools.rights.may_use(invocation.person, turn.place)
    return _has_files(message) and may_ask and card.turn.conversation == turn.conversation


async def _queue_files(invocation: Invocation) -> None:
    await invocation.queue_as_request()
    notice = posts.for_notice(invocation.tools.context, invocation.turn, _FILES_QUEUED)
    await invocation.db.write(outbox.add, invocation.turn.owner, notice)
