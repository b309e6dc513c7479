"""Carries out the turns that need no slot: most commands, answers, reminders and mistakes."""

from __future__ import annotations

from dataclasses import replace

from gateway.hub.commands.answering import answer_in_words
from gateway.hub.commands.invocation import CommandTools, Invocation
from gateway.hub.commands.table import COMMANDS, Handler, InstantCommand
from gateway.hub.errors import Rejected
from gateway.hub.keyed_tasks import KeyedTasks
from gateway.hub.policy.queue_limit import over_limit_message
from gateway.hub.turns.admission import Admission
from gateway.model.chat import Reply
from gateway.model.turn import Turn, TurnKind, TurnResult
from gateway.store import queue
from gateway.text import nearest

_INTERRUPTING = [
    command.name
    for command in COMMANDS.values()
    if isinstance(command, InstantCommand) and command.interrupts
]
_KNOWN_FROM_OTHER_BOTS = {
    "remind": "schedule",
    "remindme": "schedule",
    "reminder": "schedule",
    "reminders": "schedules",
}


class InstantDispatcher:
    """Takes each conversation's instant turns in order, beside whatever runs there.

    Commands that interrupt, such as `!stop`, are taken by a second loop, so they never wait for a
    slow command. Other commands do wait for an earlier interruption.
    """

    def __init__(self, tools: CommandTools, admission: Admission) -> None:
        self._tools = tools
        self._admission = admission

    async def serve(self) -> None:
        tasks = self._tools.context.tasks
        interruptions = KeyedTasks(self._tools.queue.interruption_wake_ups, self._take_interruption)
        tasks.create_task(interruptions.serve(tasks))
        await KeyedTasks(self._tools.queue.instant_wake_ups, self._take_other).serve(tasks)

    async def _take_interruption(self, conversation: str) -> bool:
        context = self._tools.context
        turn = await context.db.read(queue.next_instant, context.owner, conversation, _INTERRUPTING)
        if not turn:
            return False
        await self._take(turn)
        return True

    async def _take_other(self, conversation: str) -> bool:
        context = self._tools.context
        turn = await context.db.read(queue.next_instant, context.owner, conversation)
        if not turn or turn.command in _INTERRUPTING:
            return False
        await self._take(turn)
        return True

    async def _take(self, turn: Turn) -> None:
        async with self._tools.closer.answering_errors(turn):
            await self._carry_out(turn)
        self._tools.queue.wake(turn.conversation)  # its other turns waited for this one

    async def _carry_out(self, turn: Turn) -> None:
        person = await self._admission.admit(turn)
        if not person:
            return
        turn = replace(turn, requester_name=person.name)
        # Again, so that a command that is rejected is stored with its person's name.
        async with self._tools.closer.answering_errors(turn):
            reply = await _handler_for(turn)(Invocation(self._tools, turn, person))
            if reply:
                await self._tools.closer.close(turn, TurnResult.ANSWERED, reply)


def _handler_for(turn: Turn) -> Handler:
    command = COMMANDS.get(turn.command)
    if isinstance(command, InstantCommand):
        return command.handler
    return _OTHER_HANDLERS[turn.kind]


async def _explain_mistyped(invocation: Invocation) -> None:
    typed = invocation.turn.text
    if guess := _KNOWN_FROM_OTHER_BOTS.get(typed) or nearest(typed, COMMANDS):
        hint = f"Did you mean `!{guess}`?"
    else:
        hint = "`!help` lists them, and `!skills` the skills."
    raise Rejected(f"There is no command `!{typed}`. {hint} Nothing was sent to the agent.")


async def _explain_limit(invocation: Invocation) -> None:
    raise Rejected(over_limit_message(invocation.settings))


async def _remind(invocation: Invocation) -> Reply:
    return Reply(f"**Reminder:** {invocation.turn.text}")


_OTHER_HANDLERS: dict[TurnKind, Handler] = {
    TurnKind.ANSWER: answer_in_words,
    TurnKind.MISTYPED: _explain_mistyped,
    TurnKind.OVER_LIMIT: _explain_limit,
    TurnKind.REMINDER: _remind,
}
