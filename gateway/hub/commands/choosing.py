"""`!backend`, `!model`, `!access` and `!scope`. With no argument, each shows its value."""

from __future__ import annotations

import re
from typing import get_args

from backends.types import Access
from gateway.hub.arguments import one_of, words
from gateway.hub.commands.invocation import Invocation
from gateway.hub.errors import Rejected
from gateway.hub.policy.choices import access_of, allowed_backend, backend_of
from gateway.model.chat import Reply
from gateway.model.runner import Tier
from gateway.store import conversations, cursors, limits, queue
from gateway.text import code

_MODEL_NAME = re.compile(r"\w[\w.:/@+\[\]-]{0,199}")
_HOW_TO_PICK_A_MODEL = "To change it, send `!model cheap`, `!model strong` or `!model NAME`."
_OVERTAKEN = "This reached me after a later `{command}`, which stands."


async def backend(invocation: Invocation) -> Reply:
    turn = invocation.turn
    policy = invocation.policy
    current = backend_of(await invocation.conversation(), policy)
    if not turn.text:
        allowed = ", ".join(policy.allowed_backends)
        return Reply(f"The agent is {current}. Allowed here: {allowed}.")
    name = allowed_backend(turn.text, policy)
    if name == current:
        return Reply(f"The agent is {name} already.")

    await invocation.update_conversation(backend=name, model="")
    if name in await invocation.db.read(conversations.sessions, turn.conversation):
        what_follows = "resumes its session and is told what it missed"
    else:
        await invocation.db.write(cursors.mark_unread, turn.place)
        what_follows = "gets a recap of this conversation"
    return Reply(f"Switched to {name}. With the next message it {what_follows}.")


async def model(invocation: Invocation) -> Reply:
    names = words(await invocation.readable_argument())
    if not names:
        conversation = await invocation.conversation()
        current = code(conversation.model or "default")
        return Reply(f"The model is {current}. {_HOW_TO_PICK_A_MODEL}")
    name = names[0]
    if len(names) > 1 or not _MODEL_NAME.fullmatch(name):
        raise Rejected("That is no model's name. Give one word, or cheap, default or strong.")
    if name.lower() in get_args(Tier):
        name = name.lower()
    await invocation.update_conversation(model=name)
    return Reply(f"The model is {code(name)} from the next turn.")


async def access(invocation: Invocation) -> Reply:
    policy = invocation.policy
    if not invocation.turn.text:
        current = access_of(await invocation.conversation(), policy)
        return Reply(f"Access is `{current}`. The operator allows up to `{policy.access}`.")
    wanted = one_of(invocation.turn.text, list(Access))
    if wanted.within(policy.access) is not wanted:
        setting = (
            "`access` in `CONFIG_FILE`, or `AGENT_ACCESS`" if policy.people else "`AGENT_ACCESS`"
        )
        raise Rejected(f"The operator allows at most `{policy.access}` here ({setting}).")
    if wanted is Access.AUTO and not invocation.settings.may_have_sandbox:
        raise Rejected(
            "`auto` needs a sandbox, and there is none here. Choose `ask`, or have the operator "
            "set `SANDBOX=bubblewrap`."
        )
    if not await invocation.db.write(limits.set_access, invocation.turn, wanted):
        return Reply(_OVERTAKEN.format(command="!access"))
    reply = f"Access is `{wanted}` from the next turn."
    return Reply(reply + await _reach_of_limit(invocation))


async def scope(invocation: Invocation) -> Reply:
    globs = tuple(words(await invocation.readable_argument()))
    if any(glob.startswith(("/", "!")) or ".." in glob.split("/") for glob in globs):
        raise Rejected("Give patterns from the repository's root, such as `src/api/**`.")
    if not globs:
        conversation = await invocation.conversation()
        return Reply(_describe_scope(conversation.scope))
    if globs[0].lower() == "all":
        globs = ()
    if not await invocation.db.write(limits.set_scope, invocation.turn, globs):
        return Reply(_OVERTAKEN.format(command="!scope"))
    return Reply(_describe_scope(globs) + await _reach_of_limit(invocation))


def _describe_scope(globs: tuple[str, ...]) -> str:
    if not globs:
        return "Any file may change, within the operator's limits."
    listed = ", ".join(code(glob) for glob in globs)
    return f"Only files matching {listed} may change, within the operator's limits."


async def _reach_of_limit(invocation: Invocation) -> str:
    turn = invocation.turn
    if turn.starts_thread and not turn.shares_channel:  # it looks as if it were for the channel
        return " That holds in this thread only."
    current = await invocation.db.read(queue.current, turn.owner, turn.conversation)
    if not current or current.requested_at > turn.requested_at:
        return ""
    return " A running turn keeps what it has, and an earlier request gets no more than it had."
