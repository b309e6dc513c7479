"""Puts a run's requests to people, and carries their answers back."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace

import structlog

from backends.text import paragraphs
from backends.types import Decision, PermissionOption, Question, ToolState
from gateway.clock import SECOND
from gateway.hub.context import HubContext
from gateway.hub.output import cards, posts
from gateway.hub.output.host_card import host_card
from gateway.hub.output.publish_card import publish_card
from gateway.hub.policy.rights import Rights
from gateway.hub.runs.grants import run_has_lapsed_grants, workspace_of
from gateway.model.actions import ALWAYS_ALLOW
from gateway.model.chat import ChatError, Person, Reply
from gateway.model.connections import HostGrant, is_connection
from gateway.model.runner import ApprovalRequest
from gateway.model.turn import Turn
from gateway.store import allowed_hosts, approvals, directors, turns
from gateway.store.approvals import Approval, ApprovalState
from gateway.store.sql import Sql, new_id
from gateway.text import duration, one_line

_FOOTERS = {
    PermissionOption.ALLOW: "Allowed by {name}",
    PermissionOption.ALLOW_CONVERSATION: "Allowed for this conversation by {name}",
    PermissionOption.DENY: "Denied by {name}",
}
_NO_SUCH_BUTTON = "This card has no such button."
_ONE_PULL_REQUEST = (
    "This {place} is one conversation, with all its threads but tasks. So all that is asked for in "
    "it goes to this one branch, until the pull request ends. For a separate one, use `!task`."
)
_NO_APPROVER_SEES_THIS = (
    "**Someone else has to approve this, and cannot see it here.** "
    "Send `!stop`, and ask in a channel that has an approver."
)

log = structlog.get_logger()


@dataclass(frozen=True)
class _Answer:
    decision: Decision  # for the agent
    footer: str  # for the card, in place of its buttons
    person: Person | None = None
    directs: bool = False  # it tells the agent what to do, and does not merely allow or deny
    always_allows: HostGrant | None = None


class Approvals:
    def __init__(self, context: HubContext, rights: Rights) -> None:
        self._context = context
        self._db = context.db
        self._rights = rights
        self._answered: dict[str, asyncio.Event] = {}  # by the approval's id

    async def ask(self, turn: Turn, request: ApprovalRequest) -> Approval:
        approval_id = new_id()
        card = _card(request, turn.requester_name, approval_id)
        if request.publish and turn.shares_channel and not turn.owner:
            place = "DM" if turn.message and turn.message.direct else "channel"
            card = replace(card, text=paragraphs(card.text, _ONE_PULL_REQUEST.format(place=place)))
        if await self._is_hidden_from_approvers(turn, request):
            card = replace(card, text=paragraphs(card.text, _NO_APPROVER_SEES_THIS))
        deliveries = posts.for_card(self._context, turn, card)
        return await self._db.write(approvals.ask, turn, request, approval_id, deliveries)

    async def wait_for_decision(self, turn: Turn, *cards: Approval) -> None:
        """Until any of them is answered, or the first expires. That may have happened already."""
        answered = asyncio.Event()
        for approval in cards:
            self._answered[approval.id] = answered
        try:
            if await self._db.read(approvals.all_open, cards):
                await self._wait_or_expire(turn, cards[0], answered)
        finally:
            for approval in cards:
                self._answered.pop(approval.id, None)

    async def wait_while_parked(self, turn: Turn) -> None:
        if cards := await self._db.read(approvals.unused, turn):
            await self.wait_for_decision(turn, *cards)

    async def relay(self, turn: Turn, approval: Approval) -> None:
        """Spend the decision, and tell the run."""
        if decision := await self._db.write(approvals.use, approval.id):
            await self._context.runner.answer(turn.run_id, approval.request.id, decision)

    async def has_lapsed_grants(self, turn: Turn) -> bool:
        """Whether an answer has taken away a grant that the turn's run still relies on."""
        return await self._db.read(run_has_lapsed_grants, self._context.settings, turn)

    def wake(self, approval_id: str) -> None:
        """Its decision has been stored."""
        if answered := self._answered.get(approval_id):
            answered.set()

    async def withdraw(self, approval: Approval) -> None:
        await self._db.write(approvals.withdraw, approval.id)

    async def answer(
        self, approval_id: str, person: Person, *, choice: str = "", words: str = ""
    ) -> str:
        """Takes a button's `choice`, or a person's own `words`.

        Returns why the answer does not count, or an empty string if it does.
        """
        approval = await self._db.read(approvals.get, approval_id)
        turn = await self._db.read(turns.get, approval.turn_id) if approval else None
        if not approval or not turn or approval.state is ApprovalState.WITHDRAWN:
            return "This request was withdrawn."

        subject = approval.request.subject
        is_question = _is_question(approval.request)
        if refusal := await self._why_not_answer(person, turn, is_question):
            return refusal

        if isinstance(subject, Question) and choice in map(str, range(len(subject.choices))):
            words = subject.choices[int(choice)]
        if words:
            answer = self._in_words(person, words, is_question)
        elif choice in _FOOTERS:
            answer = _by_button(person, PermissionOption(choice))
        elif choice == ALWAYS_ALLOW and (grant := _host_grant(approval)):
            if not self._rights.is_admin(person, turn.place):
                return "Only an admin can always allow a host. The operator names them in ADMINS."
            answer = _always(person, grant)
        else:
            return _NO_SUCH_BUTTON
        is_first = await self._record(turn, approval, answer)
        return "" if is_first else "This was answered already."

    async def _is_hidden_from_approvers(self, turn: Turn, request: ApprovalRequest) -> bool:
        """Whether the card is in the DM of someone who may not answer it."""
        if not turn.message or not turn.message.direct or _is_question(request):
            return False
        try:
            requester = await self._rights.person(turn.requester, turn.place, attempts=1)
        except ChatError:
            return False
        return bool(self._rights.why_not_approve(requester, turn))

    async def _why_not_answer(self, person: Person, turn: Turn, is_question: bool) -> str:
        """Whoever has directed the turn counts as its requester."""
        if person.id in await self._db.read(directors.of_turn, turn):
            turn = replace(turn, requester=person.id)
        if is_question and person.id == turn.requester:  # an answer permits nothing
            return ""
        return self._rights.why_not_approve(person, turn)

    def _in_words(self, person: Person, words: str, is_question: bool) -> _Answer:
        """Words answer a question. To a plan they say what to change, so they reject it."""
        option = PermissionOption.ALLOW if is_question else PermissionOption.DENY
        quoted = one_line(self._context.masker.mask(words), 120)
        footer = f"{_name_on_card(person)} answered: {quoted}"
        decision = Decision(option, words, _name_in_audit(person))
        return _Answer(decision, footer, person, directs=True)

    async def _wait_or_expire(
        self, turn: Turn, approval: Approval, answered: asyncio.Event
    ) -> None:
        clock = self._context.clock
        limit = self._context.settings.approval_timeout_seconds
        waited = (clock.now() - approval.created_at) / SECOND
        with suppress(TimeoutError):
            async with clock.timeout(limit - waited):
                await answered.wait()
                return
        why = f"nobody answered within {duration(limit)}"
        denial = Decision(PermissionOption.DENY, why, by="timeout")
        await self._record(turn, approval, _Answer(denial, f"Denied: {why}."))

    async def _record(self, turn: Turn, approval: Approval, answer: _Answer) -> bool:
        """False if another answer came first."""
        decision = answer.decision
        person = answer.person
        workspace = workspace_of(self._context.settings, turn)

        def store(db: Sql) -> bool:
            user = person.id if person else ""
            if not approvals.decide(db, approval.id, decision, user, answer.footer):
                return False
            if answer.directs:
                directors.add(db, turn, user)
            if person and answer.always_allows:
                allowed_hosts.add(db, workspace, answer.always_allows, person)
            return True

        if not await self._db.write(store):
            return False
        log.info("decided", turn=turn.tag, option=decision.option.value, by=decision.by)
        self.wake(approval.id)
        return True


def _card(request: ApprovalRequest, requester_name: str, approval_id: str) -> Reply:
    if request.publish:
        return publish_card(request.publish, requester_name, approval_id)
    subject = request.subject
    if isinstance(subject, ToolState) and is_connection(subject):
        return host_card(subject, HostGrant.parse(request.grant), requester_name, approval_id)
    return cards.card(request, requester_name, approval_id)


def _is_question(request: ApprovalRequest) -> bool:
    return isinstance(request.subject, Question) and not request.subject.is_plan


def _host_grant(approval: Approval) -> HostGrant | None:
    return HostGrant.parse(approval.request.grant) if approval.is_for_host else None


def _always(admin: Person, grant: HostGrant) -> _Answer:
    """It is no grant of the conversation's, so removing it from the workspace ends it here too."""
    decision = Decision(PermissionOption.ALLOW, by=f"{_name_in_audit(admin)}, always")
    footer = f"Always allowed by {_name_on_card(admin)}"
    return _Answer(decision, footer, admin, always_allows=grant)


def _by_button(person: Person, option: PermissionOption) -> _Answer:
    footer = _FOOTERS[option].format(name=_name_on_card(person))
    told_to_agent = footer if option is PermissionOption.DENY else ""
    return _Answer(Decision(option, told_to_agent, _name_in_audit(person)), footer, person)


def _name_on_card(person: Person) -> str:
    return one_line(person.name, 60)


def _name_in_audit(person: Person) -> str:
    return f"{person.name} ({person.id})"
