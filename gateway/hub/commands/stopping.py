"""`!stop` and `!steer`, which end a turn, or what turns have left running."""

from __future__ import annotations

from gateway.hub.commands.invocation import Invocation
from gateway.hub.commands.request_text import request_of
from gateway.hub.concurrency import all_of
from gateway.hub.context import HubContext
from gateway.hub.errors import Rejected
from gateway.hub.look_ups import link_to_thread
from gateway.hub.output import posts
from gateway.hub.output.background import named
from gateway.hub.turns import channel_top
from gateway.model.chat import Reply
from gateway.model.turn import Priority, StopRequest, Turn, TurnResult
from gateway.store import background, own_turns, queue, runs, turns
from gateway.store.background import StoredTask
from gateway.store.runs import Ending
from gateway.store.sql import Sql
from gateway.text import escaped, one_line, plain

_DISMISSED = "Dismissed the request that waited for a button. What it has changed stays as it is."
_MOST_LINKS = 8
_REQUEST_CHARS = 60


async def stop(invocation: Invocation) -> Reply | None:
    turn = invocation.turn
    is_at_top = channel_top.was_sent_at_top(invocation.settings, turn)
    target = await invocation.db.write(_only_own_turn if is_at_top else queue.target_of, turn)
    if not target and is_at_top:
        return await _stop_from_top(invocation)
    if not target:
        return await _stop_between_turns(invocation)

    await _interrupt(invocation, target, StopRequest.by(invocation.person))
    if not await invocation.db.read(turns.was_stopped, target):
        return Reply("That ended before it could be stopped.")
    if is_at_top:
        thread = await link_to_thread(invocation.tools.context, target, "its thread")
        return Reply(f"Stopped your request. To carry on, write in {thread}.")
    if _needs_own_answer(turn, target):
        return Reply("Stopped. Your next message carries on from there.")
    await invocation.tools.closer.close(turn, TurnResult.ANSWERED, None)
    return None


async def steer(invocation: Invocation) -> None:
    """The command's own turn becomes the correction, so the agent's answer is its reply."""
    turn = invocation.turn
    if not turn.text:
        raise Rejected("Write the correction after `!steer`.")
    target = await invocation.db.write(queue.target_of, turn)
    if target and target.run_id:
        note = f"Interrupted by {invocation.person.name}'s correction"
        await _interrupt(invocation, target, StopRequest(note))
        await invocation.tools.queue.requeue_as_prompt(turn, Priority.FRONT)
        return

    await invocation.queue_as_request()  # nothing has started that it could correct


def _needs_own_answer(command: Turn, target: Turn) -> bool:
    """Whether `!stop` needs a reply. Usually the stopped turn's own, "Stopped by …", is enough."""
    is_awaited = command.is_in_terminal or bool(command.message and command.message.is_private)
    return is_awaited or command.place != target.place


def _own_turns(db: Sql, command: Turn) -> list[Turn]:
    return own_turns.still_open(db, command.requester, command.place, command.requested_at)


def _only_own_turn(db: Sql, command: Turn) -> Turn | None:
    theirs = _own_turns(db, command)
    return queue.pin_target(db, command, theirs[0] if len(theirs) == 1 else None)


def _own_tasks(db: Sql, command: Turn) -> dict[StoredTask, Turn]:
    """Those that the person's earlier requests have left running in any thread of the channel."""
    return {
        task: turn
        for task, turn in background.starters(db, background.unsettled(db)).items()
        if turn.requester == command.requester
        and turn.place.parent == command.place.parent
        and turn.requested_at <= command.requested_at
    }


async def _stop_from_top(invocation: Invocation) -> Reply | None:
    """`!stop` at the top of a channel, from someone who has no open turn there, or several."""
    context, command = invocation.tools.context, invocation.turn
    if theirs := await invocation.db.read(_own_turns, command):
        return await _say_where_to_stop(context, theirs, "requests open")
    tasks = await invocation.db.read(_own_tasks, command)
    if not tasks:
        where = await channel_top.where_to_send(context, command)
        return Reply(f"Nothing of yours is running in this channel. {where}")
    one_of_each_thread = list({turn.conversation: turn for turn in tasks.values()}.values())
    if len(one_of_each_thread) > 1:
        return await _say_where_to_stop(context, one_of_each_thread, "commands in the background")
    # The commands are not named, since the thread may be private.
    thread = await link_to_thread(context, one_of_each_thread[0], "its thread")
    text = f"Stopping what your request left running in the background in {thread}."
    return await _stop_tasks(invocation, list(tasks), text)


async def _say_where_to_stop(context: HubContext, theirs: list[Turn], what: str) -> Reply:
    rows = await all_of(_row(context, turn) for turn in theirs[:_MOST_LINKS])
    return Reply(
        f"**Nothing was stopped:** you have {what} in {len(theirs)} threads. "
        "Send `!stop` in the one that you mean:\n\n" + "\n".join(rows)
    )


async def _row(context: HubContext, turn: Turn) -> str:
    """Only a request that was written in the channel is quoted, since a thread may be private."""
    words = "A request in a thread"
    if turn.starts_thread:
        request = context.masker.mask(await request_of(context, turn, ""))
        # An address within a link's text would become a link of its own.
        words = plain(one_line(request.replace("://", " "), _REQUEST_CHARS))
    return f"- {await link_to_thread(context, turn, words)}"


async def _stop_between_turns(invocation: Invocation) -> Reply | None:
    """With no open turn, stop background commands, or else dismiss a paused turn."""
    command, rights = invocation.turn, invocation.tools.rights
    starters = await invocation.db.read(_starters_of_tasks, command.conversation)
    theirs = [task for task, turn in starters.items() if rights.may_stop(invocation.person, turn)]
    if theirs:
        text = f"Stopping what ran in the background: {named([task.command for task in theirs])}."
        if len(theirs) < len(starters):
            text += " What other people's requests have left running goes on."
        return await _stop_tasks(invocation, theirs, text)
    if waiting := await invocation.db.read(queue.waiting_for_a_press, command):
        return await _dismiss_paused_turn(invocation, waiting)
    for turn in starters.values():
        await _require_right_to_stop(invocation, turn)
    return Reply("Nothing is running here.")


def _starters_of_tasks(db: Sql, conversation: str) -> dict[StoredTask, Turn]:
    return background.starters(db, background.unsettled_in(db, conversation))


async def _stop_tasks(invocation: Invocation, tasks: list[StoredTask], text: str) -> Reply | None:
    """Mark them as settled, on which `background/poller.py` has their host end them."""
    command = invocation.turn
    reply = posts.for_answer(invocation.tools.context, command, Reply(text))

    def settle(db: Sql) -> bool:
        settled = [task for task in tasks if background.settle(db, task)]
        if not settled:
            return False
        return runs.close(db, command, Ending(result=TurnResult.ANSWERED, posts=reply))

    if await invocation.tools.closer.close_with(settle, command, TurnResult.ANSWERED):
        return None
    return Reply("That ended before it could be stopped.")


async def _dismiss_paused_turn(invocation: Invocation, waiting: list[Turn]) -> Reply | None:
    command = invocation.turn
    paused = next((turn for turn in waiting if turn.requester == command.requester), waiting[0])
    await _require_right_to_stop(invocation, paused)
    reply = posts.for_answer(invocation.tools.context, command, Reply(_DISMISSED))

    def dismiss(db: Sql) -> bool:
        """In one transaction, so that a restart cannot make the command dismiss a second turn."""
        if not runs.close(db, paused, Ending(result=TurnResult.STOPPED)):
            return False
        return runs.close(db, command, Ending(result=TurnResult.ANSWERED, posts=reply))

    if await invocation.tools.closer.close_with(dismiss, command, TurnResult.ANSWERED):
        return None
    return await stop(invocation)  # someone has pressed its button just now


async def _interrupt(invocation: Invocation, target: Turn, request: StopRequest) -> None:
    await _require_right_to_stop(invocation, target)
    await invocation.tools.active_runs.stop_and_wait(target, request)


async def _require_right_to_stop(invocation: Invocation, target: Turn) -> None:
    if not invocation.tools.rights.may_stop(invocation.person, target):
        approvers = invocation.tools.approvers
        raise Rejected(escaped(await approvers.not_theirs_to("stop", target)))
