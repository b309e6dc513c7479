"""One run of a turn: start it, follow it, and store how it ended."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace

import structlog

from backends.types import ErrorKind, ToolStatus
from gateway.hub.context import HubContext
from gateway.hub.output import render
from gateway.hub.output.outbox import Outbox
from gateway.hub.output.status_messages import StatusMessages
from gateway.hub.policy import budgets
from gateway.hub.policy.rights import Rights
from gateway.hub.runs import spec as brief
from gateway.hub.runs.approvals import Approvals
from gateway.hub.turns.closing import TurnCloser, continue_button
from gateway.model.chat import Button, Reply
from gateway.model.runner import (
    CHANGES_STATE,
    ApprovalRequest,
    Job,
    Outcome,
    Progress,
    RunLost,
    RunSpec,
    ToolRecord,
)
from gateway.store import conversations, outbox, runs, turns
from gateway.store.approvals import Approval
from gateway.store.database import Sql
from gateway.store.outbox import Delivery
from gateway.store.turns import Turn
from gateway.text import code, one_line

MAX_CRASHES = 2
MOVE = "?move"  # in place of a stop note: run again, on another host

log = structlog.get_logger()


@dataclass(frozen=True)
class Services:
    core: HubContext
    rights: Rights
    outbox: Outbox
    board: StatusMessages
    replies: TurnCloser
    approvals: Approvals


class RunFollower:
    def __init__(self, hub: Services, turn: Turn, set_idle: Callable[[bool], None]) -> None:
        self._hub = hub
        self._db, self._runner = hub.core.db, hub.core.runner
        self.turn = turn
        self._set_idle = set_idle
        self._stop = asyncio.Event()
        self._stored = runs.Step(notices=turn.notices)
        self._tools: dict[str, ToolRecord] = {}
        self._asked: dict[str, tuple[Approval, asyncio.Task[None]]] = {}
        self._reading: asyncio.Task[RunSpec] | None = None
        self._request = ""
        self._problems: list[str] = []
        self.ended = asyncio.Event()
        if turn.stop_note:
            self._stop.set()

    def stop(self, note: str) -> None:
        self.turn = replace(self.turn, stop_note=note)
        self._stop.set()
        if self._reading:
            self._reading.cancel()

    async def start(self, spec: RunSpec, unread_since: int | None) -> None:
        self._hub.board.show(self.turn, Progress())
        reader = brief.ChatContext(self._hub.core, self._hub.rights, self.turn)
        # Downloads can take long, so a stop cancels them.
        reading = self._reading = asyncio.create_task(reader.complete(spec, unread_since))
        if self._stop.is_set():
            reading.cancel()
        try:
            await asyncio.wait([reading])
        finally:
            reading.cancel()
        if reading.cancelled():
            await self._finish(Outcome(text="Stopped.", stopped=True))
            return
        spec = reading.result()
        self._request, self._problems = spec.text, reader.problems
        log.info("turn started", backend=spec.backend, job=spec.job.value, run=spec.run_id)
        await self._runner.start(spec)
        await self.follow()

    async def follow(self) -> None:
        """Also the whole of recovery: a run from before a restart is reattached, or is lost."""
        async with asyncio.TaskGroup() as helpers:
            stopper = helpers.create_task(self._cancel_on_stop())
            end = await self._watch(helpers)
            for task in (stopper, *(task for _, task in self._asked.values())):
                task.cancel()
        if isinstance(end, RunLost):
            await self._recover(str(end))
        elif end.stopped and self.turn.stop_note == MOVE:
            await self._move()
        else:
            await self._finish(end)

    async def _cancel_on_stop(self) -> None:
        await self._stop.wait()
        await self._runner.cancel(self.turn.run_id)

    async def _watch(self, helpers: asyncio.TaskGroup) -> Outcome | RunLost:
        outcome = None
        try:
            async for update in self._runner.watch(self.turn.run_id):
                if isinstance(update, Outcome):
                    outcome = update
                    continue
                self._hub.board.show(self.turn, update)
                self._set_idle(bool(update.requests or update.blocked))
                await self._store(update)
                await self._ask(update.requests, helpers)
        except RunLost as lost:
            return lost
        return outcome or RunLost()

    def _step(self, update: Progress | Outcome) -> runs.Step:
        notices = update.notices[self._stored.notices :]
        return runs.Step(
            host=update.host,
            session=update.session,
            tools=[tool for tool in update.tools if self._tools.get(tool.call.id) != tool],
            charges=update.charges,
            notices=self._stored.notices + len(notices),
            posts=[post for notice in notices for post in self._notice(notice)],
            request=self._request,
        )

    def _notice(self, text: str) -> list[Delivery]:
        reply = Reply(text, title=one_line(self.turn.text, 80))
        if not self._hub.core.console:
            reply = render.shortened(reply)
        return self._hub.outbox.prepare(self.turn.place, reply)

    async def _store(self, progress: Progress) -> None:
        """Only what a recovery would need is worth a commit."""
        step, stored = self._step(progress), self._stored
        same = (step.host, step.session, step.charges) == (
            *(stored.host, stored.session, stored.charges),
        )
        if same and not (step.tools or step.posts):
            return
        await self._db.write(runs.follow, self.turn, step)
        self._stored = step
        self._tools.update((tool.call.id, tool) for tool in step.tools)
        if step.posts:
            self._hub.outbox.wake(self.turn.place.key)

    async def _ask(self, requests: tuple[ApprovalRequest, ...], helpers: asyncio.TaskGroup) -> None:
        approvals = self._hub.approvals
        for gone in self._asked.keys() - {request.id for request in requests}:
            approval, relay = self._asked.pop(gone)
            if not relay.done():
                relay.cancel()
                await approvals.withdraw(self.turn, approval)
        for request in requests:
            if request.id not in self._asked:
                approval = await approvals.ask(self.turn, request)
                relay = helpers.create_task(approvals.relay(self.turn, approval))
                self._asked[request.id] = approval, relay

    async def _finish(self, outcome: Outcome) -> None:
        turn, core = self.turn, self._hub.core
        job = brief.job_of(turn)
        paused = outcome.error_kind is ErrorKind.MAX_TURNS
        result = "stopped" if outcome.stopped else "error" if outcome.is_error else "answered"
        step = self._step(outcome)
        if step.session and job is Job.PROMPT and result == "answered":
            # Otherwise the next turn is told of this one.
            step = replace(step, session=replace(step.session, seen=turn.started_at))
        posts = self._hub.replies.posts(turn, self._reply(outcome, job, paused))

        def finish(db: Sql) -> bool:
            stored = runs.finish(
                db,
                turn,
                outcome,
                step,
                result=result,
                posts=posts,
                paused=paused,
                recap=job is Job.PROMPT and not outcome.rejected,
                held_by=turn.author_name if job is Job.HANDOFF and result == "answered" else "",
            )
            low = budgets.newly_low(db, core.settings, turn.author, turn.place.channel)
            for budget in low:
                outbox.add(db, turn.owner, self._notice(f"**Running low.** {budget}"))
            return stored

        if outcome.is_error and not core.console:
            log.warning("turn failed", kind=outcome.error_kind, error=outcome.text[:500])
        if await self._db.write(finish):
            core.counts["turn_milliseconds"] += (core.clock.now() - turn.started_at) // 1000
            self._hub.replies.ended(turn, result, outcome)

    def _reply(self, outcome: Outcome, job: Job, paused: bool) -> Reply:
        turn, text = self.turn, outcome.text
        if not text.strip() and not outcome.files:
            text = "The agent finished without an answer."
        seconds = (self._hub.core.clock.now() - turn.started_at) / 1e6
        footer = render.footer(outcome.backend, seconds, outcome.charges)
        buttons = [continue_button(turn)] if paused else []
        if outcome.stopped:
            footer = f"{turn.stop_note} · {footer}"
        elif outcome.is_error:
            footer = f"Error {turn.tag} · {footer}"
        elif outcome.tickets:
            buttons = [Button("Fix these", f"fix:{turn.ref}", "primary")]
        elif job is Job.HANDOFF:
            buttons = [Button("Take it back", f"resume:{turn.ref}")]
        text = "\n\n".join([*self._problems, text])
        return Reply(text, footer, buttons=tuple(buttons), files=outcome.files)

    async def _move(self) -> None:
        def move(db: Sql) -> None:
            left = conversations.find(db, self.turn.conversation)
            note = (
                f"Moving away from worker {code(left.host if left else '')}. The recap and "
                "the pushed branch come along; the agent's session, uploads, undo history and "
                "anything not pushed stay behind."
            )
            conversations.leave_host(db, self.turn.conversation)
            turns.ask_to_stop(db, self.turn, "")
            runs.requeue(db, self.turn, self._notice(note), crashed=False)

        await self._db.write(move)
        self._hub.outbox.wake(self.turn.place.key)

    async def _recover(self, reason: str) -> None:
        turn, replies = self.turn, self._hub.replies
        log.info("turn interrupted", reason=reason)
        self._hub.core.counts["interruptions"] += 1
        if turn.stop_note == MOVE:
            await self._move()
            return
        if turn.stop_note:
            await replies.close(turn, "stopped", Reply("Stopped.", turn.stop_note))
            return
        calls = await self._db.read(runs.calls, turn, turn.run_id)
        # A runner that outlives us loses only runs that were still waiting for a host.
        crashed = bool(reason) or not self._runner.survives_restart
        opening = reason or "A restart interrupted this."
        if unsure := [render.tool_line(r.call) for r in calls if _may_have_acted(r)]:
            listed = "".join(f"\n- {line}" for line in unsure)
            why = f"{opening} This was under way, and may or may not have taken effect:\n{listed}"
        elif turn.command == "undo":
            why = f"{opening} Look at `!diff` first: the undo may have been done."
        elif turn.crashes + crashed >= MAX_CRASHES:
            why = f"{opening} That has now happened twice, so it waits for a person."
        else:
            told = self._notice(reason) if reason else []
            await self._db.write(runs.requeue, turn, told, crashed)
            self._hub.board.show(turn, None)
            self._hub.outbox.wake(turn.place.key)
            return
        await replies.pause(turn, why)


def _may_have_acted(record: ToolRecord) -> bool:
    return (
        record.call.status is ToolStatus.RUNNING
        and record.verdict in ("unasked", "allowed")
        and record.call.kind in CHANGES_STATE
    )
