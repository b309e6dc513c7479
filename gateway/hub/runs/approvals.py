"""Puts a run's requests to people, and carries their answers back."""

from __future__ import annotations

import asyncio
from contextlib import suppress

import structlog

from backends.types import Decision, PermissionOption, Question
from gateway.hub.context import HubContext
from gateway.hub.output import render
from gateway.hub.output.outbox import Outbox
from gateway.hub.policy.rights import Rights
from gateway.hub.turns import closing
from gateway.model.chat import Person
from gateway.model.runner import ApprovalRequest
from gateway.store import approvals, turns
from gateway.store.approvals import Approval
from gateway.store.database import new_id
from gateway.store.turns import Turn
from gateway.text import duration, one_line

log = structlog.get_logger()


class Approvals:
    def __init__(self, core: HubContext, outbox: Outbox, rights: Rights) -> None:
        self._core = core
        self._outbox = outbox
        self._rights = rights
        self._decided: dict[str, asyncio.Event] = {}

    async def ask(self, turn: Turn, request: ApprovalRequest) -> Approval:
        card_id = new_id()
        card = render.card(request, turn.author_name, card_id)
        posts = self._outbox.prepare(turn.place, closing.addressed(turn, card, answer=False))
        approval = await self._core.db.write(approvals.ask, turn, request, card_id, posts)
        self._outbox.wake(turn.place.key)
        return approval

    async def relay(self, turn: Turn, approval: Approval) -> None:
        """Wait for the decision, which may be stored already, and tell the run."""
        db, limit = self._core.db, self._core.settings.approval_timeout_seconds
        decided = self._decided[approval.id] = asyncio.Event()
        try:
            if not (decision := await db.write(approvals.use, turn, approval.id)):
                waited = (self._core.clock.now() - approval.created_at) / 1e6
                with suppress(TimeoutError):
                    async with self._core.clock.timeout(limit - waited):
                        await decided.wait()
                why = f"nobody answered within {duration(limit)}"
                expired = Decision(PermissionOption.DENY, why, by="timeout")
                await self._record(turn, approval, expired, "", f"Denied: {why}.")
                decision = await db.write(approvals.use, turn, approval.id)
        finally:
            del self._decided[approval.id]
        if decision:
            await self._core.runner.answer(turn.run_id, approval.request.id, decision)

    async def withdraw(self, turn: Turn, approval: Approval) -> None:
        await self._core.db.write(approvals.withdraw, approval.id)
        self._outbox.wake(turn.place.key)

    async def answer(self, approval_id: str, person: Person, choice: str, text: str = "") -> str:
        """A button's `choice`, or else `text`. Returns why it does not count, if it does not."""
        approval = await self._core.db.read(approvals.get, approval_id)
        turn = await self._core.db.read(turns.get, approval.turn) if approval else None
        if not approval or not turn or approval.state == "withdrawn":
            return "This request was withdrawn."
        subject = approval.request.subject
        is_question = isinstance(subject, Question) and not subject.is_plan
        refusal = self._rights.why_not_approve(person, turn.place, turn.author)
        # Answering a question permits nothing, so the requester always may.
        if refusal and not (is_question and person.id == turn.author):
            return refusal
        by, name = f"{person.name} ({person.id})", one_line(person.name, 60)
        if isinstance(subject, Question) and choice.isdigit():
            text = subject.choices[int(choice)]
        if text:
            option = PermissionOption.ALLOW if is_question else PermissionOption.DENY
            footer = f"{name} answered: {one_line(self._core.masker.mask(text), 120)}"
        else:
            option = PermissionOption(choice)
            footer = {
                PermissionOption.ALLOW: f"Allowed by {name}",
                PermissionOption.ALLOW_CONVERSATION: f"Allowed for this conversation by {name}",
                PermissionOption.DENY: f"Denied by {name}",
            }[option]
            text = footer if option is PermissionOption.DENY else ""
        won = await self._record(turn, approval, Decision(option, text, by), person.id, footer)
        return "" if won else "This was answered already."

    async def _record(
        self, turn: Turn, approval: Approval, decision: Decision, user: str, footer: str
    ) -> bool:
        if won := await self._core.db.write(approvals.decide, approval.id, decision, user, footer):
            log.info("decided", turn=turn.tag, option=decision.option.value, by=decision.by)
            self._outbox.wake(turn.place.key)
            if event := self._decided.get(approval.id):
                event.set()
        return won
