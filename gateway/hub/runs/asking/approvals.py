"""Puts a run's requests to people, and carries their answers back."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import replace

import structlog

from backends.text import paragraphs
from backends.types import PermissionOption, Question
from gateway.clock import SECOND
from gateway.hub.context import HubContext
from gateway.hub.policy.approvers import Approvers
from gateway.hub.policy.rights import Rights
from gateway.hub.runs.asking import answers
from gateway.hub.runs.asking.answers import Answer
from gateway.hub.runs.asking.card_telling import CardTeller
from gateway.hub.runs.grants import run_has_lapsed_grants, workspace_of
from gateway.model.actions import ALWAYS_ALLOW
from gateway.model.chat import Person
from gateway.model.connections import HostGrant
from gateway.model.runner import ApprovalRequest
from gateway.model.turn import Turn
from gateway.store import allowed_hosts, approvals, card_posts, directors, turns
from gateway.store.approvals import Approval, ApprovalState
from gateway.store.sql import Sql

_WITHDRAWN = "This request was withdrawn."
_ANSWERED = "This was answered already."
_NO_SUCH_BUTTON = "This card has no such button."
_NOT_WHOLE = "Not all of this card has reached you, so you cannot allow it yet."
_ONLY_ADMINS = "Only an admin can always allow a host."

log = structlog.get_logger()


class Approvals:
    def __init__(self, context: HubContext, rights: Rights, approvers: Approvers) -> None:
        self._context = context
        self._db = context.db
        self._rights = rights
        self._approvers = approvers
        self._teller = CardTeller(context, approvers)
        self._answered: dict[str, asyncio.Event] = {}  # by the approval's id

    async def ask(self, turn: Turn, request: ApprovalRequest) -> Approval:
        return await self._teller.post(turn, request)

    async def wait_for_decision(self, turn: Turn, *cards: Approval) -> None:
        """Until any of them is answered, or the first expires. That may have happened already."""
        answered = asyncio.Event()
        for approval in cards:
            self._answered[approval.id] = answered
        try:
            if await self._db.read(approvals.all_open, cards):
                async with asyncio.TaskGroup() as tasks:
                    following_up = tasks.create_task(self._teller.follow_up(turn, cards))
                    await self._wait_or_expire(turn, cards[0], answered)
                    following_up.cancel()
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

    # The next three return why the answer does not count, in plain text, or an empty string.

    async def answer(self, approval_id: str, person: Person, *, choice: str) -> str:
        """Takes a button's `choice`."""
        if not (found := await self._db.read(_with_turn, approval_id)):
            return _WITHDRAWN
        approval, turn = found
        subject = approval.request.subject
        grant = HostGrant.parse(approval.request.grant) if approval.is_for_host else None
        if isinstance(subject, Question) and choice in map(str, range(len(subject.choices))):
            return await self.answer_in_words(approval_id, person, subject.choices[int(choice)])
        if choice in answers.BUTTON_FOOTERS:
            answer = answers.by_button(person, PermissionOption(choice))
        elif choice == ALWAYS_ALLOW and grant:
            answer = answers.always(person, grant)
        else:
            return _NO_SUCH_BUTTON
        return await self._take(turn, approval, person, answer)

    async def answer_in_words(
        self, approval_id: str, person: Person, words: str, aside: str = ""
    ) -> str:
        """To a question or a plan. An `aside` is for the agent, and is not shown on the card."""
        if not (found := await self._db.read(_with_turn, approval_id)):
            return _WITHDRAWN
        approval, turn = found
        masker = self._context.masker
        answer = answers.in_words(person, words, masker, is_question=approval.is_question)
        return await self._take(turn, approval, person, _with_aside(answer, aside))

    async def deny(self, approval_id: str, person: Person, reason: str, aside: str = "") -> str:
        if not (found := await self._db.read(_with_turn, approval_id)):
            return _WITHDRAWN
        approval, turn = found
        answer = answers.denial(person, reason, self._context.masker)
        return await self._take(turn, approval, person, _with_aside(answer, aside))

    async def _take(self, turn: Turn, approval: Approval, person: Person, answer: Answer) -> str:
        if approval.state is not ApprovalState.OPEN:
            return _ANSWERED
        denies = not answer.decision.allowed
        if refusal := await self._approvers.why_not_answer(person, turn, approval, denies=denies):
            if approval.is_question:
                return f"Only {turn.requester_name} or an approver can answer this."
            return f"{refusal} {await self._approvers.whom_to_ask(turn)}"
        if answer.always_allows and not self._rights.is_admin(person, turn.place):
            return f"{_ONLY_ADMINS} {(await self._approvers.admins_of(turn)).to_ask('ADMINS')}"
        if not denies and await self._db.read(card_posts.lacks_part, approval.id, person.id):
            return _NOT_WHOLE
        return "" if await self._record(turn, approval, answer) else _ANSWERED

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
        await self._record(turn, approval, answers.expiry(limit))

    async def _record(self, turn: Turn, approval: Approval, answer: Answer) -> bool:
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


def _with_turn(db: Sql, approval_id: str) -> tuple[Approval, Turn] | None:
    """None if it was withdrawn."""
    approval = approvals.get(db, approval_id)
    if not approval or approval.state is ApprovalState.WITHDRAWN:
        return None
    turn = turns.get(db, approval.turn_id)
    return (approval, turn) if turn else None


def _with_aside(answer: Answer, aside: str) -> Answer:
    if not aside:
        return answer
    told = replace(answer.decision, text=paragraphs(answer.decision.text, aside))
    return replace(answer, decision=told)
