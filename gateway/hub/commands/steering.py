"""The commands that steer a conversation's work: `!new`, `!stop`, `!steer` and `!resume`."""

from __future__ import annotations

from gateway.hub.commands.invocation import Invocation
from gateway.hub.errors import Rejected
from gateway.model.chat import Reply
from gateway.model.runner import Job
from gateway.model.turn import Priority, StopRequest, Turn, TurnResult, TurnState
from gateway.store import conversations, cursors, queue, turns
from gateway.text import escaped, plain


async def new(invocation: Invocation) -> Reply:
    turn = invocation.turn
    db = invocation.db
    release = await invocation.spec_for(Job.RELEASE)  # names the sessions, so it is read first
    current = await db.read(queue.current, turn.owner, turn.conversation)
    await db.write(conversations.forget, turn.conversation)
    await db.write(cursors.mark_unread, turn.place)
    if current and current.state is TurnState.RUNNING:
        return Reply("The running turn goes on; the next one starts a new session.")
    if release.sessions:
        await invocation.run_on_host(release)
    if current and current.is_parked:
        return Reply("Forgotten. The turn that waits for an answer will start the new session.")
    return Reply("Forgotten. The next message starts a new session.")


async def stop(invocation: Invocation) -> Reply | None:
    turn = invocation.turn
    target = await invocation.db.write(queue.target_of, turn)
    if not target:
        return Reply("Nothing is running here.")
    await _interrupt(invocation, target, StopRequest.by(invocation.person))
    if not await invocation.db.read(turns.was_stopped, target):
        return Reply("That ended before it could be stopped.")
    if _needs_own_answer(turn, target):
        return Reply("Stopped. Your next message carries on from there.")
    await invocation.tools.closer.close(turn, TurnResult.ANSWERED, None)
    return None


def _needs_own_answer(command: Turn, target: Turn) -> bool:
    """Otherwise the stopped turn's reply, which says who stopped it, is answer enough."""
    is_awaited = bool(command.owner) or bool(command.message and command.message.is_private)
    return is_awaited or command.place != target.place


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


async def resume(invocation: Invocation) -> Reply:
    conversation = await invocation.conversation()
    if not conversation.held_by:
        return Reply("Nobody has this conversation in a terminal.")
    await invocation.update_conversation(held_by="")
    invocation.tools.queue.wake(conversation.key)
    name = plain(invocation.person.name)
    return Reply(
        f"Taken back by {name}. If the agent is still open in the terminal, close it there."
    )


async def _interrupt(invocation: Invocation, target: Turn, request: StopRequest) -> None:
    if not invocation.tools.rights.may_stop(invocation.person, target):
        approvers = invocation.tools.approvals.approvers
        raise Rejected(escaped(await approvers.not_theirs_to("stop", target)))
    await invocation.tools.active_runs.stop_and_wait(target, request)
