"""The buttons on the card of a proposed schedule."""

from __future__ import annotations

from gateway.hub.context import HubContext
from gateway.hub.policy.rights import Rights
from gateway.hub.policy.schedule_rights import why_not_start
from gateway.model.actions import Action, Verb
from gateway.model.chat import Person, Place
from gateway.model.schedule import in_zone_of
from gateway.store import proposals, schedules
from gateway.store.proposals import Proposal
from gateway.store.sql import Sql
from gateway.text import one_line

_GONE = "That card is too old. Ask again if you still want it."
_PASSED = "Not scheduled: its time passed before it was confirmed. Ask again with a later time."
_NAME_CHARS = 80


async def press_on_proposal(
    context: HubContext, rights: Rights, person: Person, place: Place, action: Action
) -> str:
    """Returns a note that only the presser sees. It is one transaction, so one press counts."""

    def carry_out(db: Sql) -> str:
        proposal = proposals.get(db, action.target)
        if not proposal or proposal.schedule.place.parent != place.parent:
            return _GONE
        if proposal.outcome:
            return f"That is settled already. {proposal.outcome}"
        is_theirs = person.id == proposal.schedule.owner
        if action.verb is Verb.CANCEL_PROPOSAL:
            if not is_theirs and not rights.is_admin(person, place):
                return "Only the person who asked for this, or an admin, can cancel it."
            name = one_line(person.name, _NAME_CHARS)
            proposals.close(db, proposal.id, f"Not scheduled: {name} cancelled it.")
            return ""
        if not is_theirs:
            return "Only the person who asked for this can confirm it, since it runs as them."
        refusal = why_not_start(context.settings, rights, person, proposal.schedule)
        return refusal or _confirm(db, proposal, person)

    note = await context.db.write(carry_out)
    context.schedules_changed.set()
    return note


def _confirm(db: Sql, proposal: Proposal, owner: Person) -> str:
    if too_late := _why_too_late(proposal, db.now()):
        proposals.close(db, proposal.id, too_late)
        return too_late
    if refusal := schedules.why_no_room(db, owner.id):
        return f"{refusal} Send !schedules to list them."
    schedule = schedules.add(db, proposal.schedule)
    when = in_zone_of(owner, schedule.timing).local_time(schedule.next_at)
    outcome = (
        f"Scheduled, starting {when}." if schedule.timing.repeats else f"Scheduled for {when}."
    )
    proposals.close(db, proposal.id, f"{outcome} Send !schedules to pause or delete it.")
    return ""


def _why_too_late(proposal: Proposal, now: int) -> str:
    if now - proposal.created_at > proposals.LIFETIME:
        return proposals.EXPIRED
    return "" if proposal.schedule.timing.next_after(now) else _PASSED
