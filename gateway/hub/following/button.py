"""The button that hands a blocker to the agent."""

from __future__ import annotations

from gateway.hub.commands.invocation import CommandTools
from gateway.hub.following import fixing
from gateway.hub.output.buttons import ACCEPTED, ASKED_ALREADY
from gateway.hub.policy import budgets, queue_limit
from gateway.hub.policy.rights import not_a_user
from gateway.model.actions import Action, Verb
from gateway.model.chat import Button, Person, Place
from gateway.model.turn import NewTurn, Turn
from gateway.store import blockers, pull_requests
from gateway.store.blockers import Blocker
from gateway.store.sql import Sql

_OUT_OF_DATE = "That is out of date: the pull request has moved on, or is no longer followed."


def button_for(blocker: Blocker) -> Button:
    return Button("Fix this", Action(Verb.MEND, blocker.id).encode(), "primary")


async def hand_over(tools: CommandTools, person: Person, place: Place, blocker_id: str) -> str:
    """Carries out a press, and returns a note that only the presser sees."""
    note = ""

    def describe(db: Sql) -> NewTurn | None:
        nonlocal note
        blocker = blockers.get(db, blocker_id)
        follow = pull_requests.get(db, blocker.pull_id) if blocker else None
        if not blocker or not follow:
            note = _OUT_OF_DATE
            return None
        publishing = pull_requests.publishing_turn(db, follow)
        if publishing.place.parent != place.parent:
            note = _OUT_OF_DATE
        elif blocker.state is blockers.State.TAKEN:
            note = ASKED_ALREADY
        elif blocker.is_outdated(follow):
            note = "That is out of date: the pull request has a newer commit."
        else:
            note = fixing.why_nobody_can(db, tools.context.settings, follow, publishing)
            note = note or _why_theirs_would_not_start(db, tools, person, publishing)
        if note:
            return None
        return fixing.turn_for(db, follow, publishing, [blocker], presser=person.id)

    await tools.queue.submit(describe)
    return note or ACCEPTED


def _why_theirs_would_not_start(
    db: Sql, tools: CommandTools, person: Person, publishing: Turn
) -> str:
    """Only the first press counts, so refuse one whose turn could not start."""
    settings = tools.context.settings
    if not tools.rights.may_use(person, publishing.place):
        return not_a_user(person.id)
    if refusal := tools.rights.why_not_use_repository(person, publishing):
        return refusal
    if not queue_limit.has_room(db, settings, person.id):
        return "You have too many requests waiting. Press it again when some have run."
    return budgets.why_presser_cannot_pay(db, settings, publishing, person.id)
