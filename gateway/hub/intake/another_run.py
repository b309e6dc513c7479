"""The buttons under a usage limit, an outage or a lost login. Each gives the turn another run."""

from __future__ import annotations

from gateway.clock import MINUTE, SECOND
from gateway.hub.commands.invocation import CommandTools
from gateway.hub.context import HubContext
from gateway.hub.output import buttons, posts
from gateway.model.actions import Action, Verb
from gateway.model.chat import Person
from gateway.model.turn import Turn, TurnState
from gateway.store import conversations, cursors, outbox, queue, turns
from gateway.store.sql import Sql
from gateway.text import plain

_OLD = "That button is old: the request has moved on since. Send it again if you still need it."
_CHOSEN = "Someone has chosen what to do already."
_MARGIN = MINUTE  # vendors give the time of a reset to the minute


async def press_for_another_run(
    tools: CommandTools, turn: Turn, person: Person, action: Action
) -> str:
    """Returns a note that only the presser sees."""
    context = tools.context
    run, _, value = action.argument.partition(":")
    conversation = await context.db.read(conversations.get, turn.conversation)
    is_latest = run == buttons.run_mark(turn) and conversation.epoch == turn.epoch
    if not is_latest or turn.state is TurnState.DONE:
        return _OLD
    if action.verb is Verb.SWITCH:
        return await _continue_on(tools, turn, person, value)
    if not value.isdecimal():
        return _OLD

    now = context.clock.now()
    amount = int(value) * SECOND
    not_before = amount + _MARGIN if action.verb is Verb.WAIT else now + amount
    if not await tools.queue.unpause(turn, not_before if not_before > now else 0):
        return _CHOSEN
    if not_before > now:
        return "It will run again by itself. `Stop` cancels that."
    return "Trying again. The answer will appear here."


async def _continue_on(tools: CommandTools, turn: Turn, person: Person, backend: str) -> str:
    context = tools.context
    if backend not in context.settings.policy_of(turn).allowed_backends:
        return f"{plain(backend)} is no longer allowed here. `!backend` lists those that are."
    waiting = await context.db.write(_switch, context, turn, person, backend)
    if not waiting:
        return _CHOSEN
    tools.queue.start_soon(waiting)
    return ""


def _switch(db: Sql, context: HubContext, turn: Turn, person: Person, backend: str) -> Turn | None:
    """As `!backend` does. Whoever chose to wait may still change their mind."""
    latest = turns.get(db, turn.id)
    if latest and queue.is_postponed(db, latest):
        waiting = queue.bring_forward(db, turn)
    else:
        waiting = queue.unpause(db, turn)
    if not waiting:
        return None
    conversations.update(db, turn.conversation, backend=backend, model="")
    if backend not in conversations.sessions(db, turn.conversation):
        cursors.mark_unread(db, turn.place)
    text = (
        f"{plain(person.name)} switched this conversation to {backend}, which goes on with the "
        "request. `!backend` switches back."
    )
    outbox.add(db, turn.owner, posts.for_notice(context, turn, text))
    return waiting
