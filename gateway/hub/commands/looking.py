"""`!diff` and `!skills`: quick looks at a conversation's files, which its host takes."""

from __future__ import annotations

from dataclasses import replace

from gateway.hub.commands.invocation import Invocation
from gateway.hub.errors import Rejected
from gateway.model.chat import Reply
from gateway.model.runner import Job, Outcome


async def diff(invocation: Invocation) -> Reply:
    spec = await invocation.spec_for(Job.DIFF)
    return _as_reply(await invocation.run_on_host(spec))


async def skills(invocation: Invocation) -> Reply:
    spec = await invocation.spec_for(Job.SKILLS)
    conversation = await invocation.conversation()
    if not conversation.branch:  # a list is not worth making a worktree for
        spec = replace(spec, worktree=False)
    return _as_reply(await invocation.run_on_host(spec))


def _as_reply(outcome: Outcome) -> Reply:
    if outcome.is_error and not outcome.files:
        raise Rejected(outcome.text)
    return Reply(outcome.text, files=outcome.files)
