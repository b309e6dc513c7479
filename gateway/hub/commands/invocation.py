"""What a command's handler is given."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Unpack

from gateway.hub.context import HubContext
from gateway.hub.errors import Rejected
from gateway.hub.policy import queue_limit
from gateway.hub.policy.approvers import Approvers
from gateway.hub.policy.audience import Audience, audience_in
from gateway.hub.policy.rights import Rights
from gateway.hub.runs.active import ActiveRuns
from gateway.hub.runs.asking.approvals import Approvals
from gateway.hub.runs.chat_context import ChatContext
from gateway.hub.runs.spec import stored_spec
from gateway.hub.runs.watching import run_briefly
from gateway.hub.turns.closing import TurnCloser
from gateway.hub.turns.submit import TurnQueue
from gateway.model.chat import Person
from gateway.model.runner import Job, Outcome, RunSpec
from gateway.model.turn import Priority, Turn
from gateway.settings import ChannelPolicy
from gateway.store import conversations
from gateway.store.conversations import Changes, Conversation
from gateway.text import escaped


@dataclass(frozen=True, kw_only=True)
class CommandTools:
    """The parts of the hub that commands and buttons act on."""

    context: HubContext
    rights: Rights
    approvers: Approvers
    queue: TurnQueue
    closer: TurnCloser
    approvals: Approvals
    active_runs: ActiveRuns


class Invocation:
    """One use of a command, by a person who has been admitted."""

    def __init__(self, tools: CommandTools, turn: Turn, person: Person) -> None:
        self.tools = tools
        self.turn = turn
        self.person = person
        self.db = tools.context.db
        self.settings = tools.context.settings

    @property
    def policy(self) -> ChannelPolicy:
        return self.settings.policy_of(self.turn)

    @property
    def is_at_the_machine(self) -> bool:
        """As in a terminal, where a path on this machine is of use."""
        return self.tools.context.platform_of(self.turn.place).trusts_everyone

    async def require_admin(self, in_order_to: str) -> None:
        if not self.tools.rights.is_admin(self.person, self.turn.place):
            whom = await self.tools.approvers.whom_to_ask_as_admin(self.turn)
            raise Rejected(f"Only an admin can {in_order_to}. {escaped(whom)}")

    async def readable_argument(self) -> str:
        """`turn.text` as the person saw it, without the platform's escapes and link markup."""
        chat = ChatContext(self.tools.context, self.tools.rights, self.turn)
        return await chat.readable(self.turn.text)

    async def audience(self) -> Audience:
        """The people who will read the command's answer."""
        tools, turn = self.tools, self.turn
        is_answered_privately = turn.message is not None and turn.message.is_answered_privately
        is_private = is_answered_privately or self.is_at_the_machine
        return await audience_in(
            tools.context, tools.rights, turn.place, self.person, is_private=is_private
        )

    async def conversation(self) -> Conversation:
        return await self.db.read(conversations.get, self.turn.conversation)

    async def update_conversation(self, **changes: Unpack[Changes]) -> None:
        await self.db.write(conversations.update, self.turn.conversation, **changes)

    async def queue_as_request(self) -> None:
        """The turn's text is a request like any other, so its person's queue must have room."""
        if await self.db.read(queue_limit.is_exceeded, self.settings, self.turn.requester):
            raise Rejected(queue_limit.over_limit_message(self.settings))
        await self.tools.queue.requeue_as_prompt(self.turn, Priority.QUEUE)

    async def spec_for(self, job: Job) -> RunSpec:
        spec = await self.db.read(stored_spec, self.settings, self.turn, job)
        return replace(spec, history=())  # no agent takes part, so there is no recap to give

    async def run_on_host(self, spec: RunSpec) -> Outcome:
        """For a short job beside the running turn. It does not wait for a host that is away."""
        return await run_briefly(self.tools.context.runner, spec)
