"""Carries out button presses. Each works from what is stored, so buttons outlive a restart."""

from __future__ import annotations

from dataclasses import replace
from typing import assert_never

from gateway.hub.alerts.pausing import press_resume
from gateway.hub.commands import session
from gateway.hub.commands.invocation import CommandTools, Invocation
from gateway.hub.following.button import hand_over
from gateway.hub.intake.another_run import press_for_another_run
from gateway.hub.intake.proposal_presses import press_on_proposal
from gateway.hub.intake.schedule_presses import press_on_schedule
from gateway.hub.intake.shortcuts import press_shortcut
from gateway.hub.output import posts
from gateway.hub.output.buttons import ACCEPTED, ASKED_ALREADY
from gateway.hub.policy import budgets
from gateway.hub.policy.rights import not_a_user
from gateway.model.actions import Action, Verb
from gateway.model.chat import Person, Place, Press
from gateway.model.chat_errors import ChatError
from gateway.model.turn import Intent, NewTurn, Origin, OriginKind, StopRequest, Turn, TurnState
from gateway.store import detours, outbox, turns

_TOO_OLD = "That request is too old to act on. Send it again."
_LOOK_UP_ATTEMPTS = 2  # the presser is waiting
_FOR_USERS_ONLY = (Verb.FIX, Verb.DIFF, Verb.UNDO, Verb.PUBLISH, Verb.SWITCH)


class Buttons:
    """Each method returns a note that only the presser sees, or an empty string."""

    def __init__(self, tools: CommandTools) -> None:
        self._tools = tools
        self._context = tools.context
        self._rights = tools.rights
        self._approvers = tools.approvers

    async def pressed(self, press: Press) -> str:
        try:
            person = await self._rights.person(press.user, press.place, _LOOK_UP_ATTEMPTS)
        except ChatError:
            return "Could not check who you are just now. Press it again."
        action = Action.decode(press.action)
        if not action:
            return _TOO_OLD
        context, rights, place = self._context, self._rights, press.place
        match action.verb:
            case Verb.DECIDE:
                approvals = self._tools.approvals
                return await approvals.answer(action.target, person, choice=action.argument)
            case Verb.RESUME_WATCH:
                return await press_resume(context, rights, person, place)
            case Verb.MEND:
                return await hand_over(self._tools, person, place, action.target)
            case Verb.CONFIRM_PROPOSAL | Verb.CANCEL_PROPOSAL:
                return await press_on_proposal(context, rights, person, place, action)
            case (
                Verb.RUN_SCHEDULE
                | Verb.PAUSE_SCHEDULE
                | Verb.RESUME_SCHEDULE
                | Verb.DELETE_SCHEDULE
            ):
                return await press_on_schedule(context, rights, person, place, action)

        turn = await self._context.db.read(turns.by_reference, action.target)
        if not turn or not await self._has_posts_in(turn, press.place):
            return _TOO_OLD
        if refusal := self._why_not_press(person, turn, action.verb):
            return refusal

        match action.verb:
            case Verb.STOP:
                return await self._stop(turn, person, StopRequest.by(person))
            case Verb.MOVE:
                return await self._stop(turn, person, StopRequest(to_move=True))
            case Verb.CONTINUE:
                return await self._continue(turn)
            case Verb.RETRY | Verb.WAIT | Verb.SWITCH:
                return await press_for_another_run(self._tools, turn, person, action)
            case Verb.LIFT:
                return await self._lift(turn, person, budget_key=action.argument)
            case Verb.FIX:
                return await self._fix(turn, person)
            case Verb.RESUME:
                return await self._take_back(turn, person)
            case Verb.DIFF | Verb.UNDO | Verb.PUBLISH:
                return await press_shortcut(self._tools, turn, person, action.verb)
            case _:
                assert_never(action.verb)

    async def _has_posts_in(self, turn: Turn, place: Place) -> bool:
        if turn.place.parent == place.parent:
            return True
        return await self._context.db.read(detours.has_led_to, turn.id, place)

    def _why_not_press(self, person: Person, turn: Turn, verb: Verb) -> str:
        """An admin who is not among the users may manage turns, but can be no turn's requester."""
        if verb not in _FOR_USERS_ONLY and self._rights.is_admin(person, turn.place):
            return ""
        if not self._rights.may_use(person, turn.place):
            return not_a_user(person.id)
        if verb is Verb.STOP:  # whoever asked for a turn can end it, whatever rights they have lost
            return ""
        return self._rights.why_not_use_repository(person, turn)

    async def _stop(self, turn: Turn, person: Person, request: StopRequest) -> str:
        if not turn.is_open:
            return "That has ended already."
        if not self._rights.may_stop(person, turn):
            return await self._approvers.not_theirs_to("stop", turn)
        if request.to_move and turn.state is not TurnState.RUNNING:
            return "It is about to start again. Press it again in a moment."
        await self._tools.active_runs.stop(turn, request)
        return ""

    async def _continue(self, turn: Turn) -> str:
        if await self._tools.queue.unpause(turn):
            return "Continuing."
        if not turn.is_open and await self._context.db.read(turns.was_stopped, turn):
            return "That request was stopped. Send it again if you still need it."
        return "That was continued already."

    async def _lift(self, turn: Turn, person: Person, budget_key: str) -> str:
        if not self._rights.is_admin(person, turn.place):
            whom = await self._approvers.whom_to_ask_as_admin(turn)
            return f"Only an admin can lift a budget. {whom}"
        await self._context.db.write(budgets.lift, budget_key, person.id)
        await self._tools.queue.unpause(turn)
        return "Lifted until 00:00 UTC."

    async def _fix(self, review: Turn, person: Person) -> str:
        """A new turn of the presser's, with the review's findings."""
        # Only one press counts, so it must not be one whose turn could not start.
        db, settings = self._context.db, self._context.settings
        if refusal := await db.read(budgets.why_presser_cannot_pay, settings, review, person.id):
            return refusal
        fix = NewTurn(
            origin=Origin(OriginKind.BUTTON, f"{review.origin.key}+fix"),
            requester=person.id,
            requested_at=self._context.clock.now(),
            place=review.place,
            conversation=review.conversation,
            intent=Intent(text="Fix what the review found."),
            message=review.message,
            tickets=review.tickets,
            repository=review.repository,
        )
        if await self._tools.queue.submit(lambda db: fix):
            return ACCEPTED
        return ASKED_ALREADY

    async def _take_back(self, handoff: Turn, person: Person) -> str:
        """Does what `!resume` does, and tells the whole thread."""
        reply = await session.resume(Invocation(self._tools, handoff, person))
        reply = replace(reply, reply_to=handoff.reply_to)
        deliveries = posts.for_place(self._context, handoff.place, reply)
        await self._context.db.write(outbox.add, self._context.owner, deliveries)
        return ""
