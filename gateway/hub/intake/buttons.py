"""Carries out button presses. Each works from what is stored, so it outlives a restart."""

from __future__ import annotations

from dataclasses import replace

from gateway.hub.commands.steering import NOT_YOURS, Control
from gateway.hub.dispatch.turns import Dispatcher
from gateway.hub.policy import budgets
from gateway.hub.runs.follower import MOVE, Services
from gateway.model.chat import ChatError, Fatal, Person, Press, Reply
from gateway.store import turns
from gateway.store.turns import Turn


class Buttons:
    def __init__(self, hub: Services, dispatcher: Dispatcher, control: Control) -> None:
        self._hub = hub
        self._db = hub.core.db
        self._dispatcher = dispatcher
        self._control = control

    async def pressed(self, press: Press) -> str:
        """Returns a note for the presser alone."""
        rights = self._hub.rights
        try:
            person = await rights.person(press.user, press.place, attempts=2)
        except Fatal:
            raise
        except ChatError:
            return "Could not check who you are just now. Press it again."
        verb, target, argument = [*press.action.split(":", 2), "", ""][:3]
        if verb == "decide":
            return await self._hub.approvals.answer(target, person, argument)
        turn = await self._db.read(turns.by_ref, target)
        if not turn or turn.place.parent != press.place.parent:
            return "That request is too old to act on. Send it again."
        if not (rights.may_use(person, turn.place) or rights.is_admin(person)):
            return f"You are not allowed to use this bot. Ask to have {person.id} in ALLOWED_USERS."
        match verb:
            case "stop" | "move":
                return await self._stop(turn, person, move=verb == "move")
            case "continue":
                return await self._continue(turn)
            case "lift":
                return await self._lift(turn, person, argument)
            case "fix":
                return await self._fix(turn, person)
            case "resume":
                reply = Reply(await self._control.resume(turn, person), reply_to=turn.message.id)
                await self._hub.outbox.post(turn.place, reply)
        return ""

    async def _stop(self, turn: Turn, person: Person, move: bool) -> str:
        if turn.state not in ("waiting", "running"):
            return "That has ended already."
        if not self._hub.rights.may_stop(person, turn.author):
            return NOT_YOURS
        if move and turn.state != "running":
            return "It is about to start again. Press it again in a moment."
        await self._dispatcher.stop(turn, MOVE if move else f"Stopped by {person.name}")
        return ""

    async def _continue(self, turn: Turn) -> str:
        if not (again := await self._db.write(turns.proceed, turn)):
            return "That was continued already."
        self._dispatcher.queued(again)
        return "Continuing."

    async def _lift(self, turn: Turn, person: Person, key: str) -> str:
        if not self._hub.rights.is_admin(person):
            return "Only an admin can lift a budget. The operator names them in ADMINS."
        await self._db.write(budgets.lift, key, person.id)
        await self._continue(turn)
        return "Lifted until 00:00 UTC."

    async def _fix(self, review: Turn, person: Person) -> str:
        text, now = "Fix what the review found.", self._hub.core.clock.now()
        message = replace(review.message, at=now, author=person.id, text=text, files=(), quoted="")
        turn = await self._db.write(
            turns.add,
            message,
            owner=review.owner,
            conversation=review.conversation,
            thread=review.place.thread,
            lane="queue",
            command="",
            text=text,
            key=f"{message.id}+fix",
            tickets=review.tickets,
        )
        if not turn:
            return "Someone has asked for that already."
        self._dispatcher.queued(turn)
        return "Queued."
