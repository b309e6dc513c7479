"""`!new` and `!resume`, which act on a conversation's session."""

from __future__ import annotations

from gateway.hub.commands.invocation import Invocation
from gateway.model.chat import Reply
from gateway.model.runner import Job
from gateway.model.turn import TurnState
from gateway.store import conversations, cursors, queue
from gateway.text import plain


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
