"""`Diff`, `Undo` and `Open PR` under an answer. A press is that command, sent by the presser."""

from __future__ import annotations

from dataclasses import replace

from gateway.clock import SECOND
from gateway.hub.commands.invocation import CommandTools
from gateway.hub.commands.parse import parse
from gateway.hub.output.buttons import ACCEPTED, ASKED_ALREADY
from gateway.hub.policy import queue_limit
from gateway.model.actions import Verb
from gateway.model.chat import Person
from gateway.model.turn import Intent, NewTurn, Origin, OriginKind, Priority, Turn
from gateway.settings import Settings
from gateway.store import presses
from gateway.store.presses import EarlierPress
from gateway.store.sql import Sql

_COMMANDS = {Verb.DIFF: "!diff", Verb.UNDO: "!undo", Verb.PUBLISH: "!pr"}
_DOUBLE_PRESS = 3 * SECOND


async def press_shortcut(tools: CommandTools, answer: Turn, person: Person, verb: Verb) -> str:
    """Returns a note that only the presser sees, or an empty string."""
    if verb is Verb.UNDO and not tools.rights.may_stop(person, answer):
        return await tools.approvers.not_theirs_to("undo", answer)
    intent = parse(_COMMANDS[verb])
    if verb is Verb.UNDO and answer.command == intent.command:
        intent = replace(intent, text=answer.text)  # it confirms an undo, of the same turn
    elif verb is not Verb.PUBLISH:  # `!pr` is about no single turn, and its text is a title
        intent = replace(intent, text=answer.tag)
    refusal = ""

    def describe(db: Sql) -> NewTurn | None:
        nonlocal refusal
        earlier = presses.of_button(db, answer, verb)
        # Those from before the turn's latest run were about other changes.
        since_run = [press for press in earlier if press.at > answer.started_at]
        refusal = _why_not_again(db, verb, since_run)
        refusal = refusal or _why_no_room(db, tools.context.settings, person, intent)
        if refusal:
            return None
        return NewTurn(
            origin=Origin(OriginKind.BUTTON, presses.key(answer, verb, len(earlier) + 1)),
            requester=person.id,
            requested_at=db.now(),
            place=answer.place,
            conversation=answer.conversation,
            repository=answer.repository,
            intent=intent,
            # With its thread's first message, the turn would pass for the start of that thread.
            message=None if answer.starts_thread else answer.message,
        )

    await tools.queue.submit(describe)
    if refusal or intent.priority is Priority.INSTANT:
        return refusal
    return ACCEPTED


def _why_not_again(db: Sql, verb: Verb, earlier: list[EarlierPress]) -> str:
    for press in earlier:
        if verb is Verb.UNDO and press.has_changed_files:
            return "That was undone already."
        # A turn may end between the two halves of a double press, but not if it needs a person.
        is_double_press = db.now() - press.at < _DOUBLE_PRESS and not press.had_card
        if press.is_open or is_double_press:
            return ASKED_ALREADY
    return ""


def _why_no_room(db: Sql, settings: Settings, person: Person, intent: Intent) -> str:
    if intent.priority is Priority.INSTANT or queue_limit.has_room(db, settings, person.id):
        return ""
    return queue_limit.over_limit_message(settings)
